-- Shared by every script. Of RQ, the scripts assume only that a queue is a list of job ids, popped from the left,
-- and where a job keeps its call and its results. They decode neither.

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local RANK = { high = 0, default = 1e13, low = 2e13 }
local OPEN = { queued = true, waiting = true, running = true }

local function batch_of(queue) return string.match(queue, '%.(b%-%w+)') end
local function is_folder(lock) return string.sub(lock, 1, 2) == 'd-' end
local function rank_of(queue) return RANK[string.match(queue, '^%w+%.(%w+)')] end

-- Gives all that a guarded write to the job needs.
local function load_job(id)
  local job = redis.call('HMGET', JOB .. id, 'record', 'rev', 'stop', 'lease')
  job[5] = redis.call('HGET', RQ_JOB .. id, RQ_CALL)
  return job
end

local function ready_key_of(queue)
  return READY_QUEUES .. string.match(queue, '^%w+%.%w+%.(%w+)') .. ':' .. (string.match(queue, '%.(h%-%w+)') or '')
end

-- A queue joins the ready queues ahead of its equals, so a small batch never sits behind a large one.
local function make_claimable(queue)
  redis.call('ZADD', ready_key_of(queue), 'NX', rank_of(queue), queue)
  redis.call('PUBLISH', WAKE, '')
end

-- A parked job is off its queue until what it waits for has happened.
local function unpark(id)
  local queue = redis.call('HGET', JOB .. id, 'parked')
  if queue then
    redis.call('HDEL', JOB .. id, 'parked')
    redis.call('LPUSH', RQ_QUEUE .. queue, id)
    make_claimable(queue)
  end
end

local function mark_batch_ready(batch)
  for _, queue in ipairs(redis.call('SMEMBERS', BATCH .. batch .. BATCH_QUEUES)) do
    if redis.call('EXISTS', RQ_QUEUE .. queue) == 1 then make_claimable(queue) end
  end
end

-- Redis lets a script that has already written go past maxmemory, and deleting an absent field counts as a write.
local function allow_over_maxmemory() redis.call('HDEL', FLEET, '') end

-- Pauses a batch that has reached its budget, counting `live` tokens of runs that have not ended.
local function pause_if_over_budget(batch, live)
  local b = redis.call('HMGET', BATCH .. batch, 'max_tokens', 'tokens|total_tokens')
  if b[1] and (b[2] or 0) + live >= tonumber(b[1]) then redis.call('HSETNX', BATCH .. batch, 'paused', PAUSE_BUDGET) end
end

-- Ends a batch's pause if it has this reason, or any pause if `reason` is nil. A spent budget pauses it again at once.
local function end_pause(batch, reason)
  if not reason or redis.call('HGET', BATCH .. batch, 'paused') == reason then redis.call('HDEL', BATCH .. batch, 'paused') end
  pause_if_over_budget(batch, 0)
  mark_batch_ready(batch)
end

-- Tells whether a batch is paused, is a draft, or is held for another payer.
local function is_stopped(batch)
  local b = redis.call('HMGET', BATCH .. batch, 'paused', 'draft')
  return b[1] or b[2] or redis.call('HEXISTS', HELD, batch) == 1
end
