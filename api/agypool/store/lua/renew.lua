-- A worker's heartbeat: renews its leases, and says which of its runs must stop and whether chores are due.
local worker, info, host, lease_ms, contact_ms = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])

insist()
redis.call('ZADD', WORKERS_ALIVE, now + lease_ms, worker)
if redis.call('HGET', WORKERS, worker) ~= info then redis.call('HSET', WORKERS, worker, info) end
redis.call('ZADD', HOSTS, now, host)
for _, gone in ipairs(redis.call('ZRANGEBYSCORE', WORKERS_ALIVE, 0, now - 1)) do
  redis.call('ZREM', WORKERS_ALIVE, gone)
  redis.call('HDEL', WORKERS, gone)
end

-- After an outage, a foreground command gets time to renew before it is given up.
if contact_ms >= tonumber(ATTENDANCE_MS) then
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', FOREGROUND_LEASES, 0, now - 1)) do
    redis.call('ZREM', FOREGROUND_LEASES, id)
    if redis.call('SISMEMBER', OPEN_BATCHES, id) == 1 then
      redis.call('HSETNX', BATCH .. id, 'paused', 'unattended')
    elseif OPEN[redis.call('HGET', JOB .. id, 'state')] then
      redis.call('HSET', JOB .. id, 'stop', 'cancel')
      redis.call('ZADD', DUE, now, id)
    end
  end
end

-- A paused batch gives way in a folder's line, or it would hold the folder for ever.
local pauses = {}
local function rests(id)
  local batch = 'b-' .. (string.match(id, '^j%-(%w+)%-') or '')
  pauses[batch] = pauses[batch] or redis.call('HEXISTS', BATCH .. batch, 'paused')
  return pauses[batch] == 1
end
for _, line in ipairs(redis.call('SMEMBERS', FOLDERS)) do
  local head = redis.call('LINDEX', LINE .. line, 0)
  if not head then
    redis.call('SREM', FOLDERS, line)
  elseif rests(head) and not redis.call('ZSCORE', LEASES, head) then
    for _, id in ipairs(redis.call('LRANGE', LINE .. line, 1, -1)) do
      if not rests(id) then
        redis.call('LREM', LINE .. line, 1, id)
        redis.call('LPUSH', LINE .. line, id)
        unpark(id)
        break
      end
    end
  end
end

local suspended = redis.call('EXISTS', RQ_SUSPENDED) == 1
local HALTS = { operator = true, unattended = true, cancel = true, budget = true }
local stops, live = {}, {}
for i = 6, #ARGV, 4 do
  local id, token, batch = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  local job = redis.call('HMGET', JOB .. id, 'lease', 'stop')
  if job[1] ~= token then
    stops[#stops + 1] = 'lost'
  else
    redis.call('ZADD', LEASES, now + lease_ms, id)
    live[batch] = (live[batch] or 0) + ARGV[i + 3]
    over_budget(batch, live[batch])
    local paused = suspended or HALTS[redis.call('HGET', BATCH .. batch, 'paused')]
    stops[#stops + 1] = job[2] or (paused and 'pause') or ''
  end
end

local function any_before_now(key) return #redis.call('ZRANGEBYSCORE', key, 0, now, 'LIMIT', 0, 1) end
return { stops, any_before_now(DUE), any_before_now(LEASES) }
