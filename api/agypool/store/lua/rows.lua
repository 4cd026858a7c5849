-- For each batch:number that exists, the row's number and its fields.
local found = {}
for _, name in ipairs(ARGV) do
  local row = redis.call('HMGET', ROW .. name, 'jobs', 'status', 'code', 'columns', 'findings')
  if row[1] then found[#found + 1] = { tonumber(string.match(name, '%d+$')), unpack(row) } end
end
return found
