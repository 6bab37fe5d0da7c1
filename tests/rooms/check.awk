# Reads the list of rooms, lowest first, as "folder|public headers|rooms used", and then every source.
function complain(text) { print text; faults++ }
function folder_of(path) { sub(/\/[^\/]*$/, "", path); return path }

BEGIN { FILES_MAX = 24 }

NR == FNR {
    split($0, field, "|")
    rank[field[1]] = FNR
    for (i = split(field[2], word, " "); i; i--) is_public[field[1] "/" word[i]] = 1
    for (i = split(field[3], word, " "); i; i--) uses[field[1], word[i]] = 1
    next
}

FNR == 1 {
    room = folder_of(FILENAME)
    if (!files[room]++ && !(room in rank)) complain(room ": is no room")
}

/^#include "/ {
    split($0, field, "\"")
    header = field[2]
    other = folder_of(header)
    if (other == room) next
    # The rooms inside client-lib/ implement its one header for users.
    if (header == "client-lib/freshet.h" && room ~ /^client-lib\//) next
    place = FILENAME ": includes " header
    is_used[room, other] = 1
    if (!(other in rank) || rank[other] > rank[room]) complain(place ", which is not below it")
    else if ((other "/*") in is_public) next
    else if (!((room, other) in uses)) complain(place ", but its room does not use " other)
    else if (!(header in is_public)) complain(place ", which is private")
}

match($0, /struct [a-z_0-9]+ \{/) {
    tag = substr($0, RSTART, RLENGTH - 2)
    if (tag in defined_in) complain(FILENAME ": " tag " means something else in " defined_in[tag])
    defined_in[tag] = FILENAME
}

END {
    for (room in files)
        if (files[room] > FILES_MAX) complain(room ": has " files[room] " sources and headers")
    for (pair in uses)
        if (!(pair in is_used)) {
            split(pair, field, SUBSEP)
            complain(field[1] ": does not need " field[2])
        }
    exit faults > 0
}
