-- The numbers of up to `count` rows of an index that come after one row, or before it, each with one of its fields.
local batch, where, from, step, count, field = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5], ARGV[6]
local index, numbers, values = ROWS .. batch .. ':' .. where, {}, {}
if where == 'all' and redis.call('EXISTS', index) == 0 then
  local total = tonumber(redis.call('HGET', BATCH .. batch, 'rows') or 0)
  local last = step > 0 and math.min(from + count, total) or math.max(from - count, 1)
  for number = from + step, last, step do numbers[#numbers + 1] = number end
elseif step > 0 then
  numbers = redis.call('ZRANGEBYSCORE', index, '(' .. ARGV[3], '+inf', 'LIMIT', 0, count)
else
  numbers = redis.call('ZREVRANGEBYSCORE', index, '(' .. ARGV[3], '-inf', 'LIMIT', 0, count)
end
for at, number in ipairs(numbers) do
  values[at] = redis.call('HGET', ROW .. batch .. ':' .. number, field)
end
return { numbers, values }
