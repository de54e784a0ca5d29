local counts, words = {}, {}

for _ = 1, 4 do
    for line in io.lines("words.txt") do
        for word in line:gmatch("%a+") do
            counts[word] = (counts[word] or 0) + 1
            words[#words + 1] = word
        end
    end
    table.sort(words, function(a, b) return counts[a] < counts[b] end)
    words = {}
end
