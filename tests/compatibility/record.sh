#!/bin/bash
# Makes an archive of fixtures, such as 0.1.0.tar.gz, with a released program:
#
#   record.sh RELEASED_FRESHET ARCHIVE
#
# An archive is never made again: a later release adds its own. This needs curl, jq, socat and
# faketime. The keys and tokens in an archive guard nothing.
#
#   data/         a data folder that was killed with its last commit in the intake
#   backup/       its backup, from before that commit
#   worker/       a remote worker's folder
#   facts.jsonl   HTTP requests that read what all three hold, with the release's answers
#   calls.jsonl   further requests and answers, which go on from data/
#   wire/N.sent   all that one command of the release sent over TCP, going on from data/,
#   wire/N.got    and all that it got
#   saved.json    access tokens, and what the release gave its clients to keep
set -euo pipefail
freshet=$(realpath "$1")
archive=$(realpath "$2")
work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; rm -rf "$work"' EXIT
cd "$work"
mkdir wire
tap_port=17419
century_ms=3155760000000

serve() { # FOLDER [ENVIRONMENT…]
    rm -f ready
    env "${@:2}" "$freshet" serve --data "$1" --listen tcp://127.0.0.1:0 --http 127.0.0.1:0 >ready &
    server=$!
    until [ -s ready ]; do sleep 0.05; done
    export FRESHET_CREDS=$work/$1/admin.creds
    url=$(jq -r .http "$FRESHET_CREDS")
}
stop() { kill "-$1" "$server" && { wait "$server" || true; }; }
save() { jq --arg name "$1" --arg value "$2" '.[$name] = $value' saved.json >next && mv next saved.json; }
saved() { jq -r --arg name "$1" '.[$name]' saved.json; }
token() { save "$1" "$("$freshet" token --data data --sub "$1" --ttl-ms $century_ms "${@:2}")"; }
as() { FRESHET_TOKEN=$(saved "$1") "$freshet" "${@:2}"; }

# Prints the answer, or a stream's first event, and then the status.
http() { # WHO METHOD PATH [BODY]
    { curl -sN -m 3 -w '\n%{http_code}\n' -H "Authorization: Bearer $(saved "$1")" -X "$2" "$url$3" \
        ${4:+-d "$4"} || true; } | sed 's/^data: //' | grep '^[{0-9]' | sed -n '1p;1!{$p}'
}
record_http() { # FILE WHO METHOD PATH [BODY]
    http "${@:2}" | jq -Rnc --arg who "$2" --arg request "$3 $4" --arg body "${5:-}" \
        '[inputs] | {$who, $request, $body, status: (.[-1] | tonumber), answer: (.[:-1][0] // "")}' >>"$1"
}
record_wire() { # N WHO COMMAND…
    local endpoint
    endpoint=$(jq -r .endpoint "$FRESHET_CREDS")
    socat -r "wire/$1.sent" -R "wire/$1.got" "TCP-LISTEN:$tap_port,bind=127.0.0.1,reuseaddr" "TCP:${endpoint#tcp://}" &
    local tap=$!
    jq --arg endpoint "tcp://127.0.0.1:$tap_port" '{$endpoint, token}' "$FRESHET_CREDS" >tap.creds
    FRESHET_CREDS=tap.creds as "${@:2}" || true
    wait $tap
}

titles='{"find":["?title"],"where":[["?task",":task/title","?title"]]}'
numbers='{"find":["?n"],"where":[["numbers",":n","?n"]]}'
everything='{"find":["?e","?a","?v"],"where":[["?e","?a","?v"]]}'
sum='{"find":["?sum"],"where":[["sum",":a","?a"],["sum",":b","?b"],["bind","?sum",["+","?a","?b"]]]}'
board='"name":"board","bindings":{"team":"team:docs"}'
hire='{"id":"hire-cy","ops":[["set","user:cy",":user/name","Cy"]]}'

echo '{}' >saved.json
serve data
token admin --rights admin,operator
token ann --rights query
token bob --rights query
token acme --rights admin --tenant acme
token archive --rights admin --tenant acme --database archive
token dropped --rights admin --tenant acme --database dropped
as admin commit <<END
{"ops":[["put","team:docs",{":team/member":["ann"]}],
        ["put","task:1",{":task/team":"team:docs",":task/title":"Écrire \u0000 😀",":task/done":false}],
        ["put","task:2",{":task/team":"team:docs",":task/title":"Edit",":task/done":true}],
        ["put","note:1",{":note/owner":"ann",":note/text":"mine"}],
        ["put","note:2",{":note/owner":"bob",":note/text":"his"}],
        ["set","user:ann",":user/salary",100]]}
{"ops":[["put","numbers",{":n":[0,-1,0.1,-2.5,0.30000000000000004,1e-7,5e-324,1e21,1.7976931348623157e308,
        9007199254740993,9223372036854775807,-9223372036854775808]}],["put","sum",{":a":0.1,":b":0.2}]]}
{"ops":[["assert","user:ann",":user/licence","crane",{"validFrom":"2020-01-01","validTo":"2021-01-01"}],
        ["assert","user:ann",":user/licence","van",{"validFrom":"2020-06-01"}],
        ["assert","user:bob",":user/licence","crane",{"validFrom":"2200-01-01"}]]}
$hire
END
as admin define board '{"query":{"in":["?team"],"find":["?title"],"where":[["?task",":task/team","?team"],
    ["?task",":task/title","?title"]]},"allow":[["?team",":team/member","?auth.sub"]]}'
as admin policy notes '{"attributes":[":note/*"],"where":[["?entity",":note/owner","?auth.sub"]]}'
as admin policy pay '{"attributes":[":user/salary"],"sensitive":true}'
for who in acme archive dropped; do as $who commit "{\"ops\":[[\"set\",\"e\",\":name\",\"$who\"]]}"; done
as admin databases drop acme dropped
as admin ceilings --tenant acme --tenant-storage-ceiling 4096
stop TERM

# A lease lasts for a year at most, so these are made with the server's clock far ahead.
serve data "LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketimeMT.so.1)" FAKETIME=+90y \
    FAKETIME_DONT_FAKE_MONOTONIC=1
"$freshet" gateway --join "$FRESHET_CREDS" --http 127.0.0.1:0 >listening &
gateway=$!
until [ -s listening ]; do sleep 0.05; done
url=$(grep -o 'http://[0-9.:]*' listening)
for lease in lease passedLease; do
    save $lease "/v1/queries/subscriptions/$(http ann POST /v1/queries/board/subscriptions \
        '{"bindings":{"team":"team:docs"}}' | head -1 | jq -r .subscriptionId)"
done
kill $gateway && wait $gateway
stop TERM

serve data
for name in titles sum; do
    save ${name}Token "$(as admin watch --until 7 "{\"query\":${!name}}" | jq -r 'select(.resume).resume')"
done
save cursor "$(as admin query "{\"query\":$titles,\"window\":{\"limit\":1}}" | jq -r .nextCursor)"
as admin commit '{"ops":[["set","task:2",":task/title","Proofread"],["retract","task:1",":task/done"]]}'
"$freshet" worker --join "$FRESHET_CREDS" --data worker >joined &
until [ -s joined ]; do sleep 0.05; done
kill $! && wait $!
as admin backup "$work/backup"
as admin commit '{"ops":[["set","last",":in","intake"]]}' && stop KILL

cp -a data copy
serve copy
facts() { record_http facts.jsonl "$1" POST /v1/query "$2"; }
facts admin "{\"query\":$everything,\"at\":8}"
facts admin "{\"query\":$titles,\"at\":1}"
facts admin "$numbers"
facts admin '{"find":["?n"],"where":[["numbers",":n","?n"],[">","?n",0.1],["<","?n",9007199254740994]]}'
facts admin '{"find":["?e"],"where":[["?e",":n",0.30000000000000004]]}'
facts admin '{"find":["?e","?v","?from","?to"],"validTime":"all",
    "where":[{"pattern":["?e",":user/licence","?v"],"valid":{"from":"?from","to":"?to"}}]}'
facts admin '{"query":{"find":["?e","?v"],"where":[["?e",":user/licence","?v"]]},
    "validTime":{"mode":"fixed","at":"2020-03-01"}}'
for who in ann bob; do
    facts $who "{$board}"
    facts $who '{"find":["?text"],"where":[["?note",":note/text","?text"]]}'
    facts $who '{"find":["?pay"],"where":[["?user",":user/salary","?pay"]]}'
done
for who in acme archive dropped; do facts $who "$everything"; done
record_http facts.jsonl admin GET /v1/queries/board
record_http facts.jsonl admin POST /v1/commits "$hire"
record_http facts.jsonl acme POST /v1/commits "{\"ops\":[[\"set\",\"e\",\":big\",\"$(printf %5000s)\"]]}"

call() { record_http calls.jsonl "$@"; }
call admin POST /v1/query '{"find":["?where"],"where":[["last",":in","?where"]]}'
call ann GET "$(saved lease)/updates?since_update_id=7"
call ann GET "$(saved lease)/stream"
call bob GET "$(saved lease)/updates"
call admin POST /v1/watch "[{\"watchId\":\"w\",\"query\":$titles,\"resume\":\"$(saved titlesToken)\",
    \"haveRows\":true,\"through\":7}]"
call ann POST /v1/watch "[{\"watchId\":\"w\",$board}]"
call admin POST /v1/commits '{"ops":[["put","task:3",{":task/team":"team:docs",":task/title":"Print"}]]}'
call admin POST /v1/commits '{"ops":[["expect","task:3",":task/title",null]]}'
call ann POST /v1/commits '{"ops":[]}'
call ann GET "$(saved lease)/updates?since_update_id=9&wait_ms=500"
call ann POST /v1/queries/board/results '{"bindings":{"team":"team:docs"},"window":{"limit":2,"includeCount":true}}'
call ann POST /v1/queries/board/subscriptions '{"bindings":{"team":"team:docs"}}'
call ann DELETE "$(saved lease)"
call admin PUT /v1/queries/titles "{\"query\":$titles}"
call admin DELETE /v1/queries/titles
call admin POST /v1/query '{"find":["?unbound"],"where":[]}'
stop TERM

rm -r copy
cp -a data copy
serve copy
record_wire 1 admin commit '{"ops":[["put","task:3",{":task/title":"Print",":task/hours":[1.5,0.1,7]}],
    ["assert","task:3",":task/tag","old",{"validTo":"2021-01-01"}],["retract","task:1"]]}'
record_wire 2 admin commit "$hire"
record_wire 3 admin commit '{"ops":[["expect","task:3",":task/title",null]]}'
record_wire 4 admin query "$numbers"
record_wire 5 admin query '{"find":["?hours"],"where":[["task:3",":task/hours","?hours"]]}'
record_wire 6 ann watch --until 10 "{$board}"
record_wire 7 bob watch --until 10 "{$board}"
record_wire 8 admin watch --until 10 "{\"query\":$titles,\"resume\":\"$(saved titlesToken)\"}"
record_wire 9 admin policy --list
stop TERM

tar --owner=0 --group=0 --numeric-owner --sort=name -czf "$archive" \
    data backup worker wire facts.jsonl calls.jsonl saved.json
