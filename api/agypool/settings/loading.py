"""Reads the settings from their sources, and saves the sign-in choice."""

import os
import tomllib
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from agypool.model.base import explain
from agypool.model.errors import InvalidInput
from agypool.settings.definition import Auth, Settings

SIGN_IN_CHOICES = """\
  api-key  GEMINI_API_KEY from Google AI Studio; may be billed (recommended)
  cloud    Google Cloud Application Default Credentials (recommended)
  login    the account that agy is signed in to; not for the sdk engine. Google does not support
           third-party tools on consumer plans (Free, Pro, Ultra) and may suspend the account.
Prompts and documents go to Google. Depending on the account, people may review them and
they may be used for training."""


class _Environment(Settings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="AGYPOOL_", env_ignore_empty=True)


def load_settings(**options: Any) -> Settings:
    """Take each setting from the options that are not None, else the environment, else config.toml in the home."""
    options = {name: value for name, value in options.items() if value is not None}
    try:
        given = EnvSettingsSource(_Environment)() | options
        home = Path(given.setdefault("home", platformdirs.user_state_dir("agypool"))).expanduser()
        settings = Settings.model_validate(_read_file(home / "config.toml") | given)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        variable = f"AGYPOOL_{name.upper()}"
        source = "the option" if name in options else variable if name in given else home / "config.toml"
        raise InvalidInput(f"Wrong setting in {source}: {explain(error, Settings)}", "INVALID_SETTING") from None
    except RuntimeError:
        problem = "A path setting starts with ~ and names no user. Write ~/ for your home."
        raise InvalidInput(problem, "INVALID_SETTING") from None
    except SettingsError as error:
        raise InvalidInput(f"Wrong setting in the environment: {error}. It must be JSON.", "INVALID_SETTING") from None
    if settings.simulate:
        return settings.replace(
            redis_url=None, files_url=None, engine="cli", agy=None, auth="login", account="simulated"
        )
    return settings


def require_sign_in(settings: Settings) -> None:
    """Refuse a sign-in that is unusable or not chosen. A default could start billing or put a login at risk."""
    if settings.auth is None:
        raise InvalidInput(
            f"Choose how agy signs in: set AGYPOOL_AUTH to api-key, cloud or login.\n{SIGN_IN_CHOICES}\n"
            "To try agypool without agy, add --simulate.",
            "AUTH_NOT_CHOSEN",
        )
    if settings.engine == "sdk" and settings.auth == "login":
        raise InvalidInput(
            "The sdk engine cannot use agy's login. Set AGYPOOL_AUTH to api-key or cloud, or AGYPOOL_ENGINE to cli.",
            "INVALID_SETTING",
        )
    if settings.auth == "api-key" and not os.environ.get("GEMINI_API_KEY"):
        raise InvalidInput("Sign-in is by api-key, but GEMINI_API_KEY is not set. Export it.", "INVALID_SETTING")
    address = os.environ.get("GOOGLE_GEMINI_BASE_URL", "").strip()
    if settings.auth == "api-key" and address and not address.startswith(("http://", "https://")):
        raise InvalidInput("GOOGLE_GEMINI_BASE_URL must start with https:// or http://.", "INVALID_SETTING")


def save_sign_in(settings: Settings, auth: Auth) -> None:
    settings.make_home()
    file = settings.home / "config.toml"
    # The line goes first, since a key after a [table] would belong to that table.
    file.write_text(f'auth = "{auth}"\n' + (file.read_text("utf-8-sig") if file.exists() else ""), "utf-8")


def _read_file(file: Path) -> dict[str, Any]:
    try:
        found = tomllib.loads(file.read_text("utf-8-sig")) if file.is_file() else {}
    except (OSError, ValueError) as error:
        raise InvalidInput(f"{file} cannot be read as TOML: {error}.", "INVALID_SETTING") from None
    if "home" in found:
        raise InvalidInput(f"{file} cannot set the home that it is in. Set AGYPOOL_HOME.", "INVALID_SETTING")
    return found
