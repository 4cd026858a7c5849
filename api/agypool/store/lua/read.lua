-- For each job id that exists: its record, whether it is parked, the id and return value of its latest result,
-- and whether it is stored as running under a lease that has lapsed.
local found = {}
for _, id in ipairs(ARGV) do
  local job = redis.call('HMGET', JOB .. id, 'record', 'parked', 'state')
  local lapsed = job[3] == 'running' and tonumber(redis.call('ZSCORE', LEASES, id) or now) < now
  local result = redis.call('XREVRANGE', RQ_RESULTS .. id, '+', '-', 'COUNT', 1)[1] or { '0', {} }
  job[3], job[4], job[5] = result[1], false, lapsed and 1 or 0
  for index = 1, #result[2], 2 do
    if result[2][index] == 'return_value' then job[4] = result[2][index + 1] end
  end
  if job[1] then found[#found + 1] = job end
end
return found
