-- For each job id that exists, all that a guarded write to it needs.
local found = {}
for _, id in ipairs(ARGV) do
  local job = load_job(id)
  if job[1] then found[#found + 1] = job end
end
return found
