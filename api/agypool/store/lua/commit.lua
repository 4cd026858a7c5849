-- Runs one Write: its guards, then Redis commands and the steps below, all or nothing.
-- ARGV is a series of: the number of words, then the words. A step that returns a value ends the script.
local steps = {}

-- Guards

-- The write has already been applied, and only its reply was lost.
function steps.once(key, rev)
  if redis.call('HGET', key, 'rev') == rev then return '' end
end

function steps.expect(key, field, value)
  if (redis.call('HGET', key, field) or '') ~= value then return field end
end

steps.insist = insist

function steps.unset_if(key, field, value)
  if redis.call('HGET', key, field) == value then redis.call('HDEL', key, field) end
end

-- Jobs

function steps.offer(lane)
  ring(lane)
  redis.call('SADD', RQ_QUEUES, RQ_QUEUE .. lane)
  local batch = batch_of(lane)
  if batch then redis.call('SADD', BATCH .. batch .. ':lanes', lane) end
end

-- A worker sends an event again when it does not know whether it arrived.
function steps.event(stream, id, event) redis.pcall('XADD', stream, id, 'event', event) end

-- When a job that reused an answer is forgotten, the job that first gave it serves again.
function steps.hand_back(reuse, id, earlier)
  if redis.call('HGET', REUSE, reuse) ~= id then return end
  if redis.call('EXISTS', JOB .. earlier) == 1 then redis.call('HSET', REUSE, reuse, earlier) else redis.call('HDEL', REUSE, reuse) end
end

function steps.due(id, ms) redis.call('ZADD', DUE, now + ms, id) end

-- A line named for the job that began a conversation has that job at its head until it ends.
-- A folder's line is joined at the claim, when the job has nothing else to wait for.
function steps.join(line, id)
  if is_folder(line) then return end
  if line ~= id and redis.call('EXISTS', LINE .. line) == 0 and OPEN[redis.call('HGET', JOB .. line, 'state')] then
    redis.call('RPUSH', LINE .. line, line)
  end
  redis.call('RPUSH', LINE .. line, id)
end

function steps.leave(line, id)
  if is_folder(line) then redis.call('HDEL', JOB .. id, 'in_line') end
  if redis.call('LREM', LINE .. line, 1, id) == 0 then return end
  local next_id = redis.call('LINDEX', LINE .. line, 0)
  if next_id then unpark(next_id) end
end

-- A conversation goes with its last turn, unless another is waiting. With no host, it is not the pool's to delete.
function steps.drop_conversation(conversation, id, line, host)
  if (redis.call('HGET', CONVERSATIONS, conversation) or id) ~= id or redis.call('EXISTS', LINE .. line) == 1 then return end
  redis.call('HDEL', CONVERSATIONS, conversation)
  if host ~= '' then redis.call('SADD', ERASE .. host, conversation) end
end

function steps.attend(id, ms)
  local before = redis.call('ZSCORE', FOREGROUND_LEASES, id)
  redis.call('ZADD', FOREGROUND_LEASES, now + ms, id)
  if before and tonumber(before) >= now then return end
  -- The command is alive after all: its machine slept, or Redis was away.
  if redis.call('HGET', BATCH .. id, 'paused') == 'unattended' then redis.call('HDEL', BATCH .. id, 'paused') end
  unpark(id)
  reopen(id)
end

-- Batches

steps.reopen = reopen

-- Failures of one kind in a row mean that the batch is at fault, not its rows.
function steps.streak(batch, code, most)
  local key = BATCH .. batch
  local s = redis.call('HMGET', key, 'streak_code', 'streak')
  if code == '' then
    if s[1] then redis.call('HDEL', key, 'streak_code', 'streak') end
    return
  end
  local length = s[1] == code and s[2] + 1 or 1
  redis.call('HSET', key, 'streak_code', code, 'streak', length)
  if length >= tonumber(most) then redis.call('HSETNX', key, 'paused', 'failures:' .. code) end
end

function steps.tally(batch)
  local key = BATCH .. batch
  local b = redis.call('HMGET', key, 'total', 'succeeded', 'failed', 'cancelled')
  over_budget(batch, 0)
  if (b[2] or 0) + (b[3] or 0) + (b[4] or 0) < tonumber(b[1]) then
    if redis.call('SADD', OPEN_BATCHES, batch) == 1 then redis.call('HDEL', key, 'ended_at') end
    return
  end
  redis.call('SREM', OPEN_BATCHES, batch)
  redis.call('HSETNX', key, 'ended_at', now)
  redis.call('HDEL', key, 'paused')
  for _, lane in ipairs(redis.call('SMEMBERS', key .. ':lanes')) do
    redis.call('SREM', RQ_QUEUES, RQ_QUEUE .. lane)
    redis.call('ZREM', ring_of(lane), lane)
  end
end

-- Gates. `at` is sign-in|group|

-- With ms < 0 the gate is held until a probe or an operator lets it go.
function steps.close(at, reason, message, ms, strikes)
  local g = redis.call('HMGET', GATES, at .. 'reason', at .. 'until', at .. 'strikes', at .. 'held')
  if g[1] == 'blocked' or (g[4] and g[1] == 'auth' and reason == 'auth_check') then return end
  redis.call('HSET', GATES, at .. 'reason', reason, at .. 'message', message,
    at .. 'until', math.max(tonumber(g[2] or 0), now + ms), at .. 'strikes', math.max(tonumber(g[3] or 0), tonumber(strikes)))
  redis.call('HDEL', GATES, at .. 'scout')
  if tonumber(ms) < 0 then redis.call('HSET', GATES, at .. 'held', 1) end
end

function steps.let_go(at, ms)
  if redis.call('HGET', GATES, at .. 'reason') ~= 'blocked' and redis.call('HDEL', GATES, at .. 'held') == 1 then
    redis.call('HSET', GATES, at .. 'until', now + ms)
    redis.call('PUBLISH', WAKE, '')
  end
end

-- Only the scout opens a gate: a job that started before the closure proves nothing.
function steps.open(at, id)
  if redis.call('HGET', GATES, at .. 'scout') == id then
    redis.call('HDEL', GATES, at .. 'reason', at .. 'message', at .. 'until', at .. 'strikes', at .. 'scout')
    redis.call('PUBLISH', WAKE, '')
  end
end

-- Runs that were already in flight at the last slow-down do not slow it again.
function steps.slow(at, claimed_at, least, most, halves)
  local p = redis.call('HMGET', GATES, at .. 'gap', at .. 'slowed')
  if p[2] and tonumber(claimed_at) < tonumber(p[2]) then return end
  local recent = p[2] and now - p[2] < 4 * halves
  local gap = recent and math.min(2 * p[1], tonumber(most)) or 0
  redis.call('HSET', GATES, at .. 'gap', math.max(gap, tonumber(least)), at .. 'slowed', now, at .. 'halves', halves)
end

function steps.quicken(at, least)
  local gap = redis.call('HGET', GATES, at .. 'gap')
  if gap and gap / 2 >= tonumber(least) then
    redis.call('HSET', GATES, at .. 'gap', gap / 2)
  elseif gap then
    redis.call('HDEL', GATES, at .. 'gap', at .. 'slowed', at .. 'halves', at .. 'started')
  end
end

local i = 1
while i <= #ARGV do
  local last = i + tonumber(ARGV[i])
  local step = steps[ARGV[i + 1]]
  if step then
    local verdict = step(unpack(ARGV, i + 2, last))
    if verdict then return verdict end
  else
    redis.call(unpack(ARGV, i + 1, last))
  end
  i = last + 1
end
return ''
