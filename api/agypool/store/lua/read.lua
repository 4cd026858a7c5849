-- For each job id that exists: its record, whether it is parked, and the id and return value of its latest result.
local found = {}
for _, id in ipairs(ARGV) do
  local job = redis.call('HMGET', JOB .. id, 'record', 'parked')
  local result = redis.call('XREVRANGE', RQ_RESULTS .. id, '+', '-', 'COUNT', 1)[1] or { '0', {} }
  job[3], job[4] = result[1], false
  for index = 1, #result[2], 2 do
    if result[2][index] == 'return_value' then job[4] = result[2][index + 1] end
  end
  if job[1] then found[#found + 1] = job end
end
return found
