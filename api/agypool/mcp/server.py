from agypool.asynchronous import AsyncPool
from agypool.grants import Grants


def run_stdio(pool: AsyncPool, grants: Grants) -> None:
    raise NotImplementedError
