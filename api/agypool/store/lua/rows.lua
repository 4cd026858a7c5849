-- For each batch:number that exists: the row's number, its fields, and the decision on its input.
local found = {}
for _, name in ipairs(ARGV) do
  local row = redis.call('HMGET', ROW .. name, 'jobs', 'status', 'code', 'columns', 'found', 'checked', 'input', 'record', 'revision', 'broken')
  if row[1] then
    row[11] = row[7] and redis.call('HGET', DECISIONS .. row[7], 'decision|' .. (row[8] or ''))
    found[#found + 1] = { tonumber(string.match(name, '%d+$')), unpack(row) }
  end
end
return found
