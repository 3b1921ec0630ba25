# An MCP server on stdio. It logs to its folder, and $1 is its temper:
#   old     ignores any request that it does not know
#   new     speaks only 2026-07-28, and announces changes only to a subscriber
#   broken  fails to start
#   mute    never answers
echo $$ >> pids
case $1 in
  broken) echo "cannot open database with $TOKEN" >&2; exit 3 ;;
  mute) echo "waiting for a login" >&2; exec sleep 600 ;;
esac
sleep 600 &
echo $! >> pids
echo "a banner that is not JSON"

reply() { printf '{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete",%s}}\n' "$id" "$1"; }
refuse() { printf '{"jsonrpc":"2.0","id":%s,"error":{"code":%s,"message":"%s"}}\n' "$id" "$1" "$2"; }
notify() { printf '{"jsonrpc":"2.0","method":"notifications/%s","params":{%s}}\n' "$1" "$2"; }
say() { reply "\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]$2"; }
listed() { for name; do printf '{"name":"%s","inputSchema":{"type":"object"}},' "$name"; done; }
look='{"name":"look","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}'
able='"capabilities":{"tools":{"listChanged":true}},"instructions":"Look first."'
fresh='"ttlMs":60000,"cacheScope":"private"'

while read -r line; do
  printf '%s\n' "$line" >> requests
  id=${line#*\"id\":}
  id=${id%%[,\}]*}
  case $1:$line in
    new:*'"initialize"'*) refuse -32022 "unsupported protocol version" ;;
    new:*'"server/discover"'*) reply "\"supportedVersions\":[\"2026-07-28\"],$able,$fresh" ;;
    new:*'"subscriptions/listen"'*)
      subscriber="\"_meta\":{\"io.modelcontextprotocol/subscriptionId\":$id}"
      notify subscriptions/acknowledged "$subscriber,\"notifications\":{\"toolsListChanged\":true}" ;;
    *'"initialize"'*) reply "\"protocolVersion\":\"2025-06-18\",$able,\"serverInfo\":{\"name\":\"sh\",\"version\":\"1\"}" ;;
    *'"tools/list"'*'"cursor"'*) reply "\"tools\":[$(listed $grown)$look],$fresh" ;;
    *'"tools/list"'*)
      reply "\"tools\":[$(listed die chatty complain refuse hang grow last token)$look],\"nextCursor\":\"2\",$fresh" ;;
    *'"name":"die"'*) echo "out of memory" >&2; exit 1 ;;
    *'"name":"last"'*) say "goodbye"; exit 0 ;;
    *'"name":"chatty"'*) yes "a line of log" | head -c 262144 >&2; say "done" ;;
    *'"name":"complain"'*) say "no such page" ',"isError":true' ;;
    *'"name":"refuse"'*) refuse -32602 "bad arguments" ;;
    *'"name":"grow"'*) grown=extra; notify tools/list_changed "$subscriber"; say "grown" ;;
    *'"name":"token"'*) say "$TOKEN $2 ${CARGO_PKG_NAME:-unset}" ;;
    *'"name":"hang"'*) ;;
    *'"tools/call"'*) say "seen" ;;
  esac
done
echo "input closed" >> requests
