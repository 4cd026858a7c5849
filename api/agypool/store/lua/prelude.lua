-- Shared by every script. Of RQ, the scripts assume only that a queue is a list of job ids, popped from the left,
-- and where a job keeps its call and its results. They decode neither.

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local RANK = { high = 0, default = 1e13, low = 2e13 }
local OPEN = { queued = true, waiting = true, running = true }

local function batch_of(lane) return string.match(lane, '%.(b%-%w+)') end
local function is_folder(line) return string.sub(line, 1, 2) == 'd-' end
local function rank_of(lane) return RANK[string.match(lane, '^%w+%.(%w+)')] end

local function entry(id)
  local job = redis.call('HMGET', JOB .. id, 'record', 'rev', 'stop', 'lease')
  job[5] = redis.call('HGET', RQ_JOB .. id, RQ_CALL)
  return job
end

local function ring_of(lane)
  return RING .. string.match(lane, '^%w+%.%w+%.(%w+)') .. ':' .. (string.match(lane, '%.(h%-%w+)') or '')
end

-- A lane enters its ring ahead of its equals, so a small batch never sits behind a large one.
local function ring(lane)
  redis.call('ZADD', ring_of(lane), 'NX', rank_of(lane), lane)
  redis.call('PUBLISH', WAKE, '')
end

-- A parked job is off its lane until what it waits for has happened.
local function unpark(id)
  local lane = redis.call('HGET', JOB .. id, 'parked')
  if lane then
    redis.call('HDEL', JOB .. id, 'parked')
    redis.call('LPUSH', RQ_QUEUE .. lane, id)
    ring(lane)
  end
end

local function reopen(batch)
  for _, lane in ipairs(redis.call('SMEMBERS', BATCH .. batch .. ':lanes')) do
    if redis.call('EXISTS', RQ_QUEUE .. lane) == 1 then ring(lane) end
  end
end

-- Redis lets a script that has already written go past maxmemory. For writes that must not be refused.
local function insist() redis.call('HDEL', FLEET, '') end

-- Pauses a batch that has reached its budget, counting `live` tokens of runs that have not ended.
local function over_budget(batch, live)
  local b = redis.call('HMGET', BATCH .. batch, 'max_tokens', 'tokens|total_tokens')
  if b[1] and (b[2] or 0) + live >= tonumber(b[1]) then redis.call('HSETNX', BATCH .. batch, 'paused', 'budget') end
end
