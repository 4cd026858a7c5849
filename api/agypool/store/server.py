"""Facts about the Redis server itself."""

import redis

from agypool.store.scripts import ScriptRunner


class ServerInfo:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._redis = scripts.redis

    def describe(self) -> tuple[str, list[str]]:
        """Give the server's name and version, and each way in which it can lose jobs."""
        info = self._redis.info()
        name = f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {info['redis_version']}"
        risks = []
        if not info.get("aof_enabled"):
            risks.append("AOF is off, so a restart loses jobs and results. Set `appendonly yes`.")
        elif self._config("appendfsync") == "no":
            risks.append("appendfsync is no, so a power cut loses recent jobs. Set `appendfsync always`.")
        if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
            risks.append(f"The eviction policy {policy} can drop jobs. Set `maxmemory-policy noeviction`.")
        return name, risks

    def memory(self) -> tuple[int, int]:
        """Give the bytes that Redis uses, and its maxmemory or else its machine's memory (0 if it tells neither)."""
        info = self._redis.info("memory")
        return info.get("used_memory", 0), info.get("maxmemory") or info.get("total_system_memory", 0)

    def has_active_client(self, name: str, within: float) -> bool:
        return any(client["name"] == name and int(client["idle"]) < within for client in self._redis.client_list())

    def _config(self, name: str) -> str | None:
        try:
            return str(self._redis.config_get(name).get(name))
        except redis.ResponseError:  # managed servers forbid CONFIG
            return None
