-- Shuts out the release that wrote format 1. While one of its workers may be alive, this changes nothing and returns
-- the end of the latest lease; passing that back as `silent_at` says that no worker has renewed since.
local old_worker_leases, under_way, silent_at = ARGV[1], ARGV[2], ARGV[3]
if redis.call('HGET', FLEET, 'format') ~= '1' then return false end
local latest = redis.call('ZREVRANGE', old_worker_leases, 0, 0, 'WITHSCORES')[2]
if latest and tonumber(latest) >= now and latest ~= silent_at then return latest end

allow_over_maxmemory()
redis.call('HSET', FLEET, 'format', under_way)
-- A process of that release checks the format only when it connects. With a string under this key, one that is still
-- connected can neither renew nor read the fleet, and without its token it cannot settle a job.
redis.call('SET', old_worker_leases, 'The data has been migrated. Upgrade agypool.')
redis.call('DEL', WORKERS)
for _, id in ipairs(redis.call('ZRANGE', LEASES, 0, -1)) do
  redis.call('HSET', JOB .. id, 'lease', 'revoked')
end
return false
