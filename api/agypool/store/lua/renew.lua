-- A worker's heartbeat: renews its leases, and says which of its runs must stop and whether any job is due or any lease has lapsed.
local worker, info, host, lease_ms, contact_ms = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])

allow_over_maxmemory()

-- Renewals come twice a second. After a gap, the clock may have been set forward, and then every lease looks lapsed.
local renewed_at = tonumber(redis.call('ZSCORE', WORKER_LEASES, worker) or 0) - lease_ms
local unbroken = now - renewed_at < FOREGROUND_LEASE_MS / 2
-- A clock that was set back would keep the leases of the dead for as long.
if renewed_at > now + 1000 then
  for key, ms in pairs({ [LEASES] = lease_ms, [WORKER_LEASES] = lease_ms, [FOREGROUND_LEASES] = FOREGROUND_LEASE_MS, [DRAFTS] = DRAFT_LEASE_MS }) do
    for _, id in ipairs(redis.call('ZRANGE', key, 0, -1)) do redis.call('ZADD', key, 'LT', now + ms, id) end
  end
end

redis.call('ZADD', WORKER_LEASES, now + lease_ms, worker)
if redis.call('HGET', WORKERS, worker) ~= info then redis.call('HSET', WORKERS, worker, info) end
redis.call('ZADD', HOSTS, now, host)
for _, gone in ipairs(redis.call('ZRANGEBYSCORE', WORKER_LEASES, 0, now - 1)) do
  redis.call('ZREM', WORKER_LEASES, gone)
  redis.call('HDEL', WORKERS, gone)
end

-- After an outage, a foreground command gets time to renew before it is given up.
if unbroken and contact_ms >= tonumber(FOREGROUND_LEASE_MS) then
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', FOREGROUND_LEASES, 0, now - 1)) do
    redis.call('ZREM', FOREGROUND_LEASES, id)
    if redis.call('SISMEMBER', OPEN_BATCHES, id) == 1 then
      redis.call('HSETNX', BATCH .. id, 'paused', PAUSE_UNATTENDED)
    elseif OPEN[redis.call('HGET', JOB .. id, 'state')] then
      redis.call('HSET', JOB .. id, 'stop', 'cancel')
      redis.call('ZADD', DUE, now, id)
    end
  end
end

-- The next job that can run takes a folder's lock from a paused batch, which would otherwise hold it for ever.
local pauses = {}
local function is_paused(id)
  local batch = 'b-' .. (string.match(id, '^j%-(%w+)%-') or '')
  if pauses[batch] == nil then pauses[batch] = is_stopped(batch) end
  return pauses[batch] or redis.call('HEXISTS', HELD, id) == 1
end
for _, lock in ipairs(redis.call('SMEMBERS', FOLDER_LOCKS)) do
  local head = redis.call('LINDEX', LOCK_QUEUE .. lock, 0)
  if not head then
    redis.call('SREM', FOLDER_LOCKS, lock)
  elseif is_paused(head) and not redis.call('ZSCORE', LEASES, head) then
    for _, id in ipairs(redis.call('LRANGE', LOCK_QUEUE .. lock, 1, -1)) do
      if not is_paused(id) then
        redis.call('LREM', LOCK_QUEUE .. lock, 1, id)
        redis.call('LPUSH', LOCK_QUEUE .. lock, id)
        unpark(id)
        break
      end
    end
  end
end

local suspended = redis.call('EXISTS', RQ_SUSPENDED) == 1
local stops, live = {}, {}
for i = 6, #ARGV, 4 do
  local id, token, batch = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  local job = redis.call('HMGET', JOB .. id, 'lease', 'stop')
  if job[1] ~= token then
    stops[#stops + 1] = 'lost'
  else
    redis.call('ZADD', LEASES, now + lease_ms, id)
    live[batch] = (live[batch] or 0) + ARGV[i + 3]
    pause_if_over_budget(batch, live[batch])
    local paused = suspended or INTERRUPTS_RUNS[redis.call('HGET', BATCH .. batch, 'paused')]
    stops[#stops + 1] = job[2] or (paused and 'pause') or ''
  end
end

local function any_before_now(key) return #redis.call('ZRANGEBYSCORE', key, 0, now, 'LIMIT', 0, 1) end
return { stops, any_before_now(DUE), any_before_now(LEASES), unbroken and 1 or 0 }
