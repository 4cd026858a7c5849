-- For each job id: its record, whether it is parked, and its latest result. Cheaper than two commands a job.
local found = {}
for _, id in ipairs(ARGV) do
  local job = redis.call('HMGET', JOB .. id, 'record', 'parked')
  if job[1] then found[#found + 1] = { job[1], job[2], redis.call('XREVRANGE', RQ_RESULTS .. id, '+', '-', 'COUNT', 1)[1] or false } end
end
return found
