-- Pops jobs and leases them in one step: the lease is the fleet's semaphore.
local token, host, sign_in, wanted, lease_ms = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local claimed, again_ms = {}, -1

local fleet = redis.call('HMGET', FLEET, 'limit', 'per_minute', 'reserve')
local free = math.min(wanted, tonumber(fleet[1] or DEFAULT_LIMIT) - redis.call('ZCARD', LEASES))
if free <= 0 or redis.call('EXISTS', RQ_SUSPENDED) == 1 then return { again_ms, claimed } end
-- A reserve cannot be kept before the first reading.
if tonumber(fleet[3] or 0) > 0 and redis.call('HEXISTS', QUOTA_READINGS, sign_in) == 0 then return { again_ms, claimed } end

local function not_before(time)
  if time <= now then return false end
  if again_ms < 0 or time - now < again_ms then again_ms = time - now end
  return true
end

-- Gives false for a closed gate, and otherwise its closures in a row. After a closure one trial job goes first.
local function gate(group)
  local prefix = sign_in .. '|' .. group .. '|'
  local g = redis.call('HMGET', GATES, prefix .. 'until', prefix .. 'held', prefix .. GATE_TRIAL_JOB, prefix .. GATE_CLOSURES, prefix .. 'stop',
    prefix .. 'starts', prefix .. 'allowed')
  if g[2] or not_before(math.max(tonumber(g[1] or 0), tonumber(g[5] or 0))) then return false end
  if g[3] and redis.call('ZSCORE', LEASES, g[3]) then return false end
  if g[7] and tonumber(g[6] or 0) >= tonumber(g[7]) then return false end -- near a reserve, until the next reading
  return tonumber(g[4] or 0)
end

local function next_queue()
  local best
  for _, group in ipairs(GROUPS) do
    for _, key in ipairs({ READY_QUEUES .. group .. ':' .. host, READY_QUEUES .. group .. ':' }) do
      local head = redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')
      if head[1] and (not best or tonumber(head[2]) < best.score) then
        local closures = gate(group)
        if closures then best = { name = head[1], score = tonumber(head[2]), ready_key = key, group = group, closures = closures } end
      end
    end
  end
  return best
end

local function unattended(id) return tonumber(redis.call('ZSCORE', FOREGROUND_LEASES, id) or now) < now end

local function take_locks(id, locks)
  if redis.call('HEXISTS', HELD, id) == 1 then return false end
  for lock in string.gmatch(locks or '', '%S+') do
    if is_folder(lock) and redis.call('HSETNX', JOB .. id, JOB_IN_FOLDER_QUEUE, 1) == 1 then
      redis.call('RPUSH', LOCK_QUEUE .. lock, id)
      redis.call('SADD', FOLDER_LOCKS, lock)
    end
    if redis.call('LINDEX', LOCK_QUEUE .. lock, 0) ~= id then return false end
  end
  return not unattended(id)
end

-- The gap between starts: the operator's limit, or the slow-down after capacity errors, which halves as it ages.
local pace = redis.call('HMGET', GATES, sign_in .. '|*|gap', sign_in .. '|*|halves', sign_in .. '|*|slowed')
local slow_gap = pace[1] and pace[1] / 2 ^ math.max(0, (now - pace[3]) / pace[2] - 1) or 0
local function paced()
  if fleet[2] and not_before(tonumber(redis.call('HGET', FLEET, 'started') or 0) + 60000 / fleet[2]) then return true end
  return slow_gap >= 1 and not_before(tonumber(redis.call('HGET', GATES, sign_in .. '|*|started') or 0) + slow_gap)
end

local function lease(id, queue, sign_in_closures)
  redis.call('HSET', JOB .. id, 'lease', token, 'gate', sign_in .. '|' .. queue.group .. '|')
  redis.call('ZADD', LEASES, now + lease_ms, id)
  redis.call('ZREM', DUE, id)
  redis.call('HINCRBY', GATES, sign_in .. '|' .. queue.group .. '|starts', 1)
  if queue.closures > 0 then redis.call('HSET', GATES, sign_in .. '|' .. queue.group .. '|' .. GATE_TRIAL_JOB, id) end
  if sign_in_closures > 0 then redis.call('HSET', GATES, sign_in .. '|*|' .. GATE_TRIAL_JOB, id) end
  if fleet[2] then redis.call('HSET', FLEET, 'started', now) end
  if slow_gap >= 1 then redis.call('HSET', GATES, sign_in .. '|*|started', now) end
  claimed[#claimed + 1] = { load_job(id), queue.closures, sign_in_closures }
end

for step = 1, 500 do
  local sign_in_closures = #claimed < free and gate('*')
  local queue = sign_in_closures and next_queue()
  if not queue or paced() then break end
  if step == 500 then again_ms = 0 end
  -- The first write, and one that a full Redis refuses: no job starts whose result might not fit.
  local claims = redis.call('HINCRBY', FLEET, FLEET_CLAIMS, 1)
  local batch = batch_of(queue.name)
  local paused = batch and (is_stopped(batch) or unattended(batch))
  local id = not paused and redis.call('LPOP', RQ_QUEUE .. queue.name)
  if id and redis.call('EXISTS', RQ_QUEUE .. queue.name) == 1 then
    redis.call('ZADD', queue.ready_key, rank_of(queue.name) + claims, queue.name)
  else
    redis.call('ZREM', queue.ready_key, queue.name)
  end
  if id then
    local job = redis.call('HMGET', JOB .. id, 'state', 'lease', JOB_LOCKS)
    if not job[1] then
      redis.call('RPUSH', SET_ASIDE, id)
    elseif job[1] == 'queued' and not job[2] then
      if take_locks(id, job[3]) then lease(id, queue, sign_in_closures) else redis.call('HSET', JOB .. id, 'parked', queue.name) end
    end
  end
end
return { math.ceil(again_ms), claimed, now, #claimed > 0 and redis.call('HGETALL', SUCCESSES) or {} }
