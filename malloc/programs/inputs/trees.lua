-- Short-lived trees beside a long-lived one, and then strings and growing tables.
local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end

local function count(node)
  return node[1] and 1 + count(node[1]) + count(node[2]) or 1
end

local kept, nodes = tree(16), 0
for depth = 4, 16, 4 do
  for _ = 1, 1 << (18 - depth) do nodes = nodes + count(tree(depth)) end
end

local groups = {}
for i = 1, 300000 do
  local key = "key" .. i * 7919 % 20011
  groups[key] = groups[key] or {}
  table.insert(groups[key], key:rep(i % 9) .. i)
end
local bytes = 0
for _, group in pairs(groups) do bytes = bytes + #table.concat(group, ",") end
print(nodes, count(kept), bytes)
