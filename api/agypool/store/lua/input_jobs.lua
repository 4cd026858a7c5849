-- For each input key: the jobs of one row of that input in each batch, the latest first.
local found = {}
for index, input in ipairs(ARGV) do
  local seen, rows = {}, {}
  for _, name in ipairs(redis.call('ZREVRANGE', INPUT_ROWS .. input, 0, 999)) do
    local batch = string.match(name, '^[^:]+')
    local jobs = not seen[batch] and redis.call('HGET', ROW .. name, 'jobs')
    if jobs and jobs ~= '' then seen[batch], rows[#rows + 1] = true, jobs end
  end
  found[index] = rows
end
return found
