-- Gives a lock to this worker, unless a living one has it or it is cooling down (an empty value, until it expires).
local key, worker = SERVICE_LOCK .. ARGV[1], ARGV[2]

local holder = redis.call('GET', key)
if holder == '' or (holder and holder ~= worker and tonumber(redis.call('ZSCORE', WORKER_LEASES, holder) or 0) >= now) then
  return 0
end
redis.call('SET', key, worker)
return 1
