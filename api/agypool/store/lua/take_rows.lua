-- Gives the numbers of up to so many rows of a batch that wait to be assessed, and keeps them from others for a while.
local batch, wanted, lease_ms = ARGV[1], tonumber(ARGV[2]), ARGV[3]
allow_over_maxmemory()
local taken = {}
for _, number in ipairs(redis.call('ZRANGE', ROWS .. batch .. ':' .. UNASSESSED, 0, wanted + 1000)) do
  local key = ROW .. batch .. ':' .. number
  if tonumber(redis.call('HGET', key, 'taken_until') or 0) < now then
    redis.call('HSET', key, 'taken_until', now + lease_ms)
    taken[#taken + 1] = number
    if #taken == wanted then break end
  end
end
return taken
