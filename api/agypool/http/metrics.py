from fastapi import FastAPI

from agypool.http.door import Door


def mount(app: FastAPI, door: Door) -> None:
    pass
