# Built from the repository's root. Every target has Google's SDK and agy-sim; `real` adds agy from Google's installer.
FROM python:3.15-slim AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/*

FROM base AS package
COPY . /source
RUN python -m venv /opt/agypool && /opt/agypool/bin/pip install --no-cache-dir "/source[parquet,s3,sdk]"

FROM base AS installer
RUN apt-get update && apt-get install -y --no-install-recommends curl
RUN curl -fsSL https://antigravity.google/cli/install.sh -o /install.sh \
    && bash /install.sh \
    && cp -L /root/.local/bin/agy /agy \
    && chmod 755 /agy

FROM base AS simulated
# Your own id, so that the command line can read and write a folder of yours.
ARG USER_ID=1000
# A new volume takes its owner from the folder that it covers.
RUN useradd --uid "$USER_ID" --create-home --no-log-init agypool \
    && install -d -o agypool -m 700 /var/lib/agypool/state /var/lib/agypool/files /data
COPY --from=package /opt/agypool /opt/agypool
ENV PATH=/opt/agypool/bin:$PATH
USER agypool
WORKDIR /data
ENTRYPOINT ["agypool"]

FROM simulated AS real
# Outside the home, which is a volume and would keep the first version for ever.
COPY --from=installer /agy /usr/local/bin/agy
