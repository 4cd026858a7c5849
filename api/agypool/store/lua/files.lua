-- Keeps the storing and the deleting of one file apart. ARGV: the action, a batch's id or '', then hashes.
local action, batch = ARGV[1], ARGV[2]
local batch_files = BATCH .. batch .. BATCH_FILES
allow_over_maxmemory()
redis.call('ZREMRANGEBYSCORE', FILES_PINNED, 0, now)
redis.call('ZREMRANGEBYSCORE', FILES_DELETING, 0, now)

-- A batch counts as a user of its files, so that they go with it if it never starts.
if action == 'pin' then
  for i = 3, #ARGV do
    if redis.call('ZSCORE', FILES_DELETING, ARGV[i]) then return 0 end
  end
  local is_stored = redis.call('ZSCORE', BATCHES, batch)
  for i = 3, #ARGV do
    if batch == '' then
      redis.call('ZADD', FILES_PINNED, now + 3600000, ARGV[i])
    elseif is_stored and redis.call('SADD', batch_files, ARGV[i]) == 1 then
      redis.call('HINCRBY', FILES, ARGV[i], 1)
    end
  end
  return 1
end

if action == 'release' then
  local released = redis.call('SPOP', batch_files, 250)
  for _, hash in ipairs(released) do redis.call('HINCRBY', FILES, hash, -1) end
  return released
end

local unused = {}
for i = 3, #ARGV do
  if tonumber(redis.call('HGET', FILES, ARGV[i]) or 0) <= 0 and not redis.call('ZSCORE', FILES_PINNED, ARGV[i]) then
    redis.call('HDEL', FILES, ARGV[i])
    redis.call('ZADD', FILES_DELETING, now + 60000, ARGV[i])
    unused[#unused + 1] = ARGV[i]
  end
end
return unused
