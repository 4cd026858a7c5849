"""Asks, once, how agy should sign in."""

import sys
from typing import get_args

from agypool.cli.output import say
from agypool.settings import Settings
from agypool.settings.definition import Auth
from agypool.settings.loading import SIGN_IN_CHOICES, save_sign_in
from agypool.system.engines import find_engine


def ask_sign_in(settings: Settings) -> Settings:
    find_engine(settings)  # no use asking if it is not installed
    say(f"How should agy sign in?\n{SIGN_IN_CHOICES}")
    while True:
        print("api-key, cloud or login: ", end="", file=sys.stderr, flush=True)
        if not (answer := sys.stdin.readline()):
            return settings
        for auth in get_args(Auth):
            if answer.strip().lower() == auth:
                save_sign_in(settings, auth)
                say(f"Saved in {settings.home / 'config.toml'}.")
                return settings.replace(auth=auth)
