-- The gates, and the gate that each job in flight came through, at one instant.
local in_flight = {}
for _, id in ipairs(redis.call('ZRANGE', LEASES, 0, -1)) do
  in_flight[#in_flight + 1] = redis.call('HGET', JOB .. id, 'gate') or ''
end
return { now, redis.call('HGETALL', GATES), in_flight }
