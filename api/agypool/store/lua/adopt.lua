-- Takes lapsed leases under a new token. An adopter that dies leaves leases that lapse again.
local token, lease_ms = ARGV[1], tonumber(ARGV[2])

allow_over_maxmemory()
local adopted = {}
for _, id in ipairs(redis.call('ZRANGEBYSCORE', LEASES, 0, now, 'LIMIT', 0, 100)) do
  if redis.call('EXISTS', JOB .. id) == 1 then
    redis.call('HSET', JOB .. id, 'lease', token)
    redis.call('ZADD', LEASES, now + lease_ms, id)
    adopted[#adopted + 1] = id
  else
    redis.call('ZREM', LEASES, id)
  end
end
return adopted
