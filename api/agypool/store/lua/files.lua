-- Keeps the storing and the deleting of one file apart. ARGV: pin or mark_for_deletion, then hashes.
allow_over_maxmemory()
redis.call('ZREMRANGEBYSCORE', FILES_PINNED, 0, now)
redis.call('ZREMRANGEBYSCORE', FILES_DELETING, 0, now)

if ARGV[1] == 'pin' then
  for i = 2, #ARGV do
    if redis.call('ZSCORE', FILES_DELETING, ARGV[i]) then return 0 end
  end
  for i = 2, #ARGV do redis.call('ZADD', FILES_PINNED, now + 3600000, ARGV[i]) end
  return 1
end

local unused = {}
for i = 2, #ARGV do
  if tonumber(redis.call('HGET', FILES, ARGV[i]) or 0) <= 0 and not redis.call('ZSCORE', FILES_PINNED, ARGV[i]) then
    redis.call('HDEL', FILES, ARGV[i])
    redis.call('ZADD', FILES_DELETING, now + 60000, ARGV[i])
    unused[#unused + 1] = ARGV[i]
  end
end
return unused
