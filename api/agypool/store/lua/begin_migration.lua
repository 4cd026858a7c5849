-- Shuts out the release that wrote format 1. While one of its workers may be alive, this changes nothing and returns
-- the end of the latest lease; passing that back as `silent_at` says that no worker has renewed since.
local under_way, silent_at = ARGV[1], ARGV[2]
local old_worker_leases, old_batches = 'agypool:workers:alive', 'agypool:batches'
if redis.call('HGET', FLEET, 'format') ~= '1' then return false end
local latest = redis.call('ZREVRANGE', old_worker_leases, 0, 0, 'WITHSCORES')[2]
if latest and tonumber(latest) >= now and latest ~= silent_at then return latest end

allow_over_maxmemory()
redis.call('HSET', FLEET, 'format', under_way)
if redis.call('EXISTS', old_batches) == 1 then redis.call('RENAME', old_batches, BATCHES) end
-- A process of that release checks the format only when it connects. With strings under these keys, one that is still
-- connected can neither renew nor begin a batch, and without its token it cannot settle a job.
local notice = 'The data has been migrated. Upgrade agypool.'
redis.call('MSET', old_worker_leases, notice, old_batches, notice)
redis.call('DEL', WORKERS)
for _, id in ipairs(redis.call('ZRANGE', LEASES, 0, -1)) do
  redis.call('HSET', JOB .. id, 'lease', 'revoked')
end
return false
