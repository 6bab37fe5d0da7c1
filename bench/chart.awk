# Draws the benchmarks' table as SVG: for each goal against a peer, how many times better Freshet is,
# on a logarithmic scale. It reads the columns by position, as report.c prints them.

function cell(start, width,    text) {
    text = substr($0, start, width)
    gsub(/^ +| +$/, "", text)
    return text
}

function x(times) {
    return 560 + 70 * log(times < 0.1 ? 0.1 : times > 30 ? 30 : times)
}

/(met|MISSED)$/ && cell(66, 24) ~ /^(SQLite|PostgreSQL|Redis|NATS|JetStream)/ {
    less_is_better = $(NF - 2) == "<="
    count++
    label[count] = cell(1, 17) ", " cell(19, 34)
    peer[count] = cell(66, 24)
    times[count] = less_is_better ? 1 / $(NF - 3) : $(NF - 3) + 0
    goal[count] = less_is_better ? 1 / $(NF - 1) : $(NF - 1) + 0
    colour[count] = $NF == "met" ? "#1a7f64" : "#c2622d"
}

END {
    height = 22 * count + 50
    printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"880\" height=\"%d\"", height
    print " font-family=\"sans-serif\" font-size=\"12\"><rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>"
    print "<text x=\"10\" y=\"20\" font-weight=\"bold\">Times better than the peer; a tick marks the goal</text>"
    for (i = 1; i <= count; i++) {
        y = 22 * i + 16
        left = times[i] < 1 ? x(times[i]) : x(1)
        right = times[i] < 1 ? x(1) : x(times[i])
        printf "<text x=\"10\" y=\"%d\">%s</text>", y + 11, label[i]
        printf "<text x=\"300\" y=\"%d\" fill=\"#666\">%s</text>", y + 11, peer[i]
        printf "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"14\" fill=\"%s\"/>", left, y, right - left + 1, colour[i]
        printf "<rect x=\"%d\" y=\"%d\" width=\"2\" height=\"18\"/>", x(goal[i]), y - 2
        printf "<text x=\"870\" y=\"%d\" text-anchor=\"end\">%.2fx</text>\n", y + 11, times[i]
    }
    printf "<path d=\"M%d 32V%d\" stroke=\"#999\"/></svg>\n", x(1), height - 12
}
