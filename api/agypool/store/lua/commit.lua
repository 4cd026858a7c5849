-- Runs one Write: its guards, then Redis commands and the steps below, all or nothing.
-- ARGV is a series of: the number of words, then the words. A step that returns a value ends the script.
local steps = {}

-- Guards

-- The write has already been applied, and only its reply was lost.
function steps.skip_if_applied(key, rev)
  if redis.call('HGET', key, 'rev') == rev then return '' end
end

function steps.expect(key, field, value)
  if (redis.call('HGET', key, field) or '') ~= value then return field end
end

steps.allow_over_maxmemory = allow_over_maxmemory

function steps.unset_if(key, field, value)
  if redis.call('HGET', key, field) == value then redis.call('HDEL', key, field) end
end

-- Outputs that follow a batch

function steps.release_export(path)
  local batch = redis.call('HGET', EXPORT_OWNERS, path)
  if not batch then return end
  redis.call('HDEL', EXPORT_OWNERS, path)
  redis.call('HDEL', EXPORTS_DUE, path)
  redis.call('HDEL', BATCH .. batch .. BATCH_EXPORTS, path)
  redis.call('HDEL', BATCH .. batch, EXPORT_ERROR .. path, EXPORT_NOTES .. path, EXPORT_STATE .. path)
end

function steps.release_exports(batch)
  for _, path in ipairs(redis.call('HKEYS', BATCH .. batch .. BATCH_EXPORTS)) do steps.release_export(path) end
end

local function is_checking(batch) return redis.call('EXISTS', ROWS .. batch .. ':' .. UNASSESSED) == 1 end

-- Makes the outputs due if a wait for the batch is over, as `Batch.is_finished` tells, and a row has changed.
local function mark_exports_due(batch)
  local b = redis.call('HMGET', BATCH .. batch, 'ended_at', 'paused', 'running', 'failed', 'cancelled', 'decisions')
  local reason = string.match(b[2] or '', '^[^:]*')
  local paused_itself = reason == PAUSE_BUDGET or reason == PAUSE_FAILURES or redis.call('HEXISTS', HELD, batch) == 1
  if not (b[1] or (paused_itself and tonumber(b[3] or 0) == 0 and not is_checking(batch))) then return end
  -- A row changes when its job ends, which lengthens the stream; is retried, which lowers a count; or is decided.
  local state = table.concat({ redis.call('XLEN', BATCH .. batch .. ':ended'), b[4] or 0, b[5] or 0, b[6] or 0 }, ' ')
  for _, path in ipairs(redis.call('HKEYS', BATCH .. batch .. BATCH_EXPORTS)) do
    if redis.call('HGET', BATCH .. batch, EXPORT_STATE .. path) ~= state then
      redis.call('HSET', BATCH .. batch, EXPORT_STATE .. path, state)
      redis.call('HINCRBY', EXPORTS_DUE, path, 1)
    end
  end
end

local function take_export(batch, path, target)
  steps.release_export(path)
  redis.call('HSET', EXPORT_OWNERS, path, batch)
  redis.call('HSET', BATCH .. batch .. BATCH_EXPORTS, path, target)
end

-- A draft only notes its output, so that a submit which fails takes no path from another batch.
function steps.schedule_export(batch, path, target, storing)
  local b = redis.call('HMGET', BATCH .. batch, 'total', 'draft')
  if b[2] == storing then
    redis.call('HSET', BATCH .. batch, 'draft_path', path, 'draft_export', target)
  elseif b[1] and not b[2] then
    take_export(batch, path, target)
    mark_exports_due(batch)
  end
end

-- Jobs

function steps.mark_ready(queue)
  make_claimable(queue)
  redis.call('SADD', RQ_QUEUES, RQ_QUEUE .. queue)
  local batch = batch_of(queue)
  if batch then redis.call('SADD', BATCH .. batch .. BATCH_QUEUES, queue) end
end

-- A worker sends an event again when it does not know whether it arrived.
function steps.add_event(stream, id, event) redis.pcall('XADD', stream, id, 'event', event) end

-- When a job that reused an answer is forgotten, an earlier job that has it serves again.
function steps.restore_reuse(reuse, id, ...)
  if redis.call('HGET', REUSE, reuse) ~= id then return end
  redis.call('HDEL', REUSE, reuse)
  for _, earlier in ipairs({ ... }) do
    -- One that only lent some fields has another key.
    if string.find(redis.call('HGET', JOB .. earlier, 'record') or '', reuse, 1, true) then redis.call('HSETNX', REUSE, reuse, earlier) end
  end
end

function steps.schedule_check(id, ms) redis.call('ZADD', DUE, now + ms, id) end

-- A conversation's lock is named for the job that began it, and that job has the lock until it ends.
-- A job asks for a folder's lock at the claim, when the job has nothing else to wait for.
function steps.join_lock_queue(lock, id)
  if is_folder(lock) then return end
  if lock ~= id and redis.call('EXISTS', LOCK_QUEUE .. lock) == 0 and OPEN[redis.call('HGET', JOB .. lock, 'state')] then
    redis.call('RPUSH', LOCK_QUEUE .. lock, lock)
  end
  redis.call('RPUSH', LOCK_QUEUE .. lock, id)
end

function steps.leave_lock_queue(lock, id)
  if is_folder(lock) then redis.call('HDEL', JOB .. id, JOB_IN_FOLDER_QUEUE) end
  if redis.call('LREM', LOCK_QUEUE .. lock, 1, id) == 0 then return end
  local next_id = redis.call('LINDEX', LOCK_QUEUE .. lock, 0)
  if next_id then unpark(next_id) end
end

-- A conversation goes with its last turn, unless another is waiting. With no host, it is not the pool's to delete.
function steps.drop_conversation(conversation, id, lock, host)
  if (redis.call('HGET', CONVERSATIONS, conversation) or id) ~= id or redis.call('EXISTS', LOCK_QUEUE .. lock) == 1 then return end
  redis.call('HDEL', CONVERSATIONS, conversation)
  if host ~= '' then redis.call('SADD', ERASE .. host, conversation) end
end

function steps.renew_foreground(id)
  local before = redis.call('ZSCORE', FOREGROUND_LEASES, id)
  redis.call('ZADD', FOREGROUND_LEASES, now + FOREGROUND_LEASE_MS, id)
  if before and tonumber(before) >= now then return end
  -- The command is alive after all: its machine slept, or Redis was away.
  unpark(id)
  end_pause(id, PAUSE_UNATTENDED)
end

function steps.hold_for_payer(id, payer)
  if redis.call('SISMEMBER', OPEN_BATCHES, id) == 1 or OPEN[redis.call('HGET', JOB .. id, 'state')] then
    if redis.call('HSETNX', HELD, id, payer) == 1 then mark_exports_due(id) end
  end
end

function steps.release_from_payer(id)
  if redis.call('HDEL', HELD, id) == 0 then return end
  unpark(id)
  mark_batch_ready(id)
end

-- Rows

-- Takes a row out of the indexes of its status and code, and tells whether the row exists.
local function unindex_row(batch, number)
  local was = redis.call('HMGET', ROW .. batch .. ':' .. number, 'status', 'code')
  if not was[1] then return false end
  redis.call('ZREM', ROWS .. batch .. ':' .. was[1], number)
  if was[2] and was[2] ~= '' then redis.call('ZREM', ROWS .. batch .. ':' .. was[2], number) end
  if was[2] == UNASSESSED and redis.call('EXISTS', ROWS .. batch .. ':' .. UNASSESSED) == 0 then
    redis.call('ZREM', UNASSESSED_BATCHES, batch)
  end
  return true
end

local function move_row(batch, number, status, code)
  if not unindex_row(batch, number) then return end
  redis.call('HSET', ROW .. batch .. ':' .. number, 'status', status, 'code', code)
  redis.call('ZADD', ROWS .. batch .. ':' .. status, number, number)
  if code ~= '' then redis.call('ZADD', ROWS .. batch .. ':' .. code, number, number) end
  if code == UNASSESSED then redis.call('ZADD', UNASSESSED_BATCHES, 'NX', now, batch) end
end

-- Decisions go with the last row of their input, unless the row is only being replaced.
function steps.delete_row(batch, number, is_replaced)
  if not unindex_row(batch, number) then return end
  local name = batch .. ':' .. number
  local input = redis.call('HGET', ROW .. name, 'input')
  redis.call('DEL', ROW .. name)
  for _, index in ipairs({ 'all', 'unchecked', 'reviewed', 'denied' }) do redis.call('ZREM', ROWS .. batch .. ':' .. index, number) end
  if not input then return end
  redis.call('ZREM', INPUT_ROWS .. input, name)
  if not is_replaced and redis.call('EXISTS', INPUT_ROWS .. input) == 0 then redis.call('DEL', DECISIONS .. input) end
end

function steps.delete_later_records(batch, number)
  for _, later in ipairs(redis.call('ZRANGEBYSCORE', ROWS .. batch .. ':all', number + 1, number + MAX_RECORDS - 1)) do
    steps.delete_row(batch, later, true)
  end
end

-- One of the row's jobs has ended, or is to run. A row of several jobs counts the open ones.
function steps.update_row(batch, number, job_state, code)
  local name = batch .. ':' .. number
  local status, open, input = unpack(redis.call('HMGET', ROW .. name, 'status', 'open', 'input'))
  if not status then return end
  local has_ended = not OPEN[job_state]
  redis.call('HINCRBY', ROW .. name, 'revision', 1)
  if input then redis.call('ZADD', INPUT_ROWS .. input, now, name) end
  local has_answer = status == 'ok' or status == 'review'
  if open and redis.call('HINCRBY', ROW .. name, 'open', has_ended and -1 or 1) > 0 then
    return move_row(batch, number, has_answer and status or 'pending', has_answer and REREADING or '')
  end
  redis.call('HDEL', ROW .. name, 'checked', 'taken_until')
  if not has_ended then
    move_row(batch, number, 'pending', '')
  elseif open or (input and redis.call('EXISTS', DECISIONS .. input) == 1)
    or (code == '' and redis.call('HGET', BATCH .. batch, 'assess') == '1') then
    move_row(batch, number, has_answer and status or 'pending', UNASSESSED)
  else
    move_row(batch, number, code == '' and 'ok' or 'failed', code)
  end
end

function steps.set_row_status(batch, number, status, code, is_unchecked, is_reviewed)
  local key = ROW .. batch .. ':' .. number
  redis.call('HDEL', key, 'taken_until')
  move_row(batch, number, status, tonumber(redis.call('HGET', key, 'open') or 0) > 0 and REREADING or code)
  for tag, is_set in pairs({ unchecked = is_unchecked, reviewed = is_reviewed }) do
    local index = ROWS .. batch .. ':' .. tag
    if is_set == '1' then redis.call('ZADD', index, number, number) else redis.call('ZREM', index, number) end
  end
end

-- A decision has changed. A pending row meets it when its jobs end.
function steps.reassess_rows(input, record)
  local batches = {}
  for _, name in ipairs(redis.call('ZRANGE', INPUT_ROWS .. input, 0, -1)) do
    local status, own = unpack(redis.call('HMGET', ROW .. name, 'status', 'record'))
    if status and status ~= 'pending' and (own or '') == record then
      local batch, number = string.match(name, '^(.+):(%d+)$')
      move_row(batch, number, status, UNASSESSED)
      batches[batch] = true
    end
  end
  for batch in pairs(batches) do
    redis.call('HINCRBY', BATCH .. batch, 'decisions', 1)
    mark_exports_due(batch)
  end
end

-- Batches

steps.mark_batch_ready, steps.end_pause = mark_batch_ready, end_pause

function steps.set_if_stored(batch, field, value)
  if redis.call('EXISTS', BATCH .. batch) == 1 then redis.call('HSET', BATCH .. batch, field, value) end
end

function steps.renew_draft(batch)
  if redis.call('HEXISTS', BATCH .. batch, 'draft') == 1 then redis.call('ZADD', DRAFTS, now + DRAFT_LEASE_MS, batch) end
end

-- Each failure adds one and each success takes one away, so the count grows only while most jobs fail.
function steps.count_excess_failures(batch, code, most)
  local key = BATCH .. batch
  local before = tonumber(redis.call('HGET', key, 'streak') or 0)
  local excess = math.max(before + (code == '' and -1 or 1), 0)
  if excess ~= before then redis.call('HSET', key, 'streak', excess) end
  if excess >= tonumber(most) and code ~= '' then redis.call('HSETNX', key, 'paused', PAUSE_FAILURES .. ':' .. code) end
end

function steps.delete_queue(queue)
  redis.call('UNLINK', RQ_QUEUE .. queue)
  redis.call('SREM', RQ_QUEUES, RQ_QUEUE .. queue)
  redis.call('ZREM', ready_key_of(queue), queue)
end

function steps.update_batch_state(batch)
  local key = BATCH .. batch
  local b = redis.call('HMGET', key, 'total', 'succeeded', 'failed', 'cancelled', 'running', 'draft', 'draft_path', 'draft_export',
    'extra_jobs', 'ended_at')
  if b[7] and not b[6] then
    take_export(batch, b[7], b[8])
    redis.call('HDEL', key, 'draft_path', 'draft_export')
  end
  pause_if_over_budget(batch, 0)
  -- A check can add a job, so the batch waits for the last one. A decision does not open it again.
  if (b[2] or 0) + (b[3] or 0) + (b[4] or 0) < b[1] + (b[9] or 0) or (not b[10] and is_checking(batch)) then
    if redis.call('SADD', OPEN_BATCHES, batch) == 1 then redis.call('HDEL', key, 'ended_at') end
    if tonumber(b[5] or 0) == 0 then mark_exports_due(batch) end
    return
  end
  redis.call('SREM', OPEN_BATCHES, batch)
  if redis.call('HSETNX', key, 'ended_at', now) == 1 then
    redis.call('XADD', OUTBOX, '*', 'id', batch, 'state', 'ended', 'code', '')
  end
  redis.call('HDEL', key, 'paused', 'streak', 'is_cancelled')
  redis.call('HDEL', HELD, batch)
  mark_exports_due(batch)
  for _, queue in ipairs(redis.call('SMEMBERS', key .. BATCH_QUEUES)) do steps.delete_queue(queue) end
end

-- Gates. `prefix` is sign-in|group|

-- With ms < 0 the gate is held until a probe or an operator lets it go.
function steps.close_gate(prefix, reason, message, ms, closures)
  local g = redis.call('HMGET', GATES, prefix .. 'reason', prefix .. 'until', prefix .. GATE_CLOSURES, prefix .. 'held')
  if g[1] == 'blocked' or (g[4] and g[1] == 'auth' and reason == 'auth_check') then return end
  redis.call('HSET', GATES, prefix .. 'reason', reason, prefix .. 'message', message,
    prefix .. 'until', math.max(tonumber(g[2] or 0), now + ms), prefix .. GATE_CLOSURES, math.max(tonumber(g[3] or 0), tonumber(closures)))
  redis.call('HDEL', GATES, prefix .. GATE_TRIAL_JOB)
  if tonumber(ms) < 0 then redis.call('HSET', GATES, prefix .. 'held', 1) end
end

function steps.release_hold(prefix, ms)
  if redis.call('HGET', GATES, prefix .. 'reason') ~= 'blocked' and redis.call('HDEL', GATES, prefix .. 'held') == 1 then
    redis.call('HSET', GATES, prefix .. 'until', now + ms)
    redis.call('PUBLISH', WAKE, '')
  end
end

-- Only the trial job opens a gate: a job that started before the closure proves nothing.
function steps.open_gate(prefix, id)
  if redis.call('HGET', GATES, prefix .. GATE_TRIAL_JOB) == id then
    redis.call('HDEL', GATES, prefix .. 'reason', prefix .. 'message', prefix .. 'until', prefix .. GATE_CLOSURES, prefix .. GATE_TRIAL_JOB)
    redis.call('PUBLISH', WAKE, '')
  end
end

-- Runs that were already in flight at the last slow-down do not slow it again.
function steps.slow_down(prefix, claimed_at, least, most, halves)
  local p = redis.call('HMGET', GATES, prefix .. 'gap', prefix .. 'slowed')
  if p[2] and tonumber(claimed_at) < tonumber(p[2]) then return end
  local recent = p[2] and now - p[2] < 4 * halves
  local gap = recent and math.min(2 * p[1], tonumber(most)) or 0
  redis.call('HSET', GATES, prefix .. 'gap', math.max(gap, tonumber(least)), prefix .. 'slowed', now, prefix .. 'halves', halves)
end

function steps.speed_up(prefix, least)
  local gap = redis.call('HGET', GATES, prefix .. 'gap')
  if gap and gap / 2 >= tonumber(least) then
    redis.call('HSET', GATES, prefix .. 'gap', gap / 2)
  elseif gap then
    redis.call('HDEL', GATES, prefix .. 'gap', prefix .. 'slowed', prefix .. 'halves', prefix .. 'started')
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
