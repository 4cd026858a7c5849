"""What a script on Google's SDK does by default: `python on_sdk.py FILE SCHEMA FOLDER` prints the answer as JSON."""

import asyncio
import json
import os
import sys
from pathlib import Path

from google.antigravity import Agent, LocalAgentConfig, types


async def extract(file, schema, state):
    endpoint = types.GeminiAPIEndpoint(base_url=os.environ["GOOGLE_GEMINI_BASE_URL"])
    config = LocalAgentConfig(
        models=[
            types.ModelTarget(name="gemini-3.8-flash", endpoint=endpoint),
            types.ModelTarget(name="gemini-3.1-flash-lite-image", types=["image"], endpoint=endpoint),
        ],
        workspaces=[str(Path(file).parent)],
        response_schema=schema,
        save_dir=state,
        app_data_dir=state,
    )
    async with Agent(config) as agent:
        return await (await agent.chat(f"Extract the fields from {file}")).structured_output()


if __name__ == "__main__":
    print(json.dumps(asyncio.run(extract(*sys.argv[1:]))))
