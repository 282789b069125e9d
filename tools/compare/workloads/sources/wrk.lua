-- Prints exact totals. Given a file, compares each answer with it; given a count too, stops after so many.
-- REQUESTS_A_SECOND in the environment holds each request back until it is due, to the millisecond.
local ffi = require("ffi")
ffi.cdef("int getpid(void); int kill(int pid, int signal); int clock_gettime(int clock, long time[2]);")
local SIGINT, CLOCK_MONOTONIC = 2, 1
local threads = {}
wrong = 0

local rate = tonumber(os.getenv("REQUESTS_A_SECOND"))
if rate then
  local time, due = ffi.new("long[2]"), nil
  function delay()
    ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
    local now = tonumber(time[0]) * 1e3 + tonumber(time[1]) * 1e-6
    due = (due or now) + 1e3 / rate
    return math.max(0, math.floor(due - now))
  end
end

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  if not args[1] then return end
  local page, left = assert(io.open(args[1], "rb")):read("*a"), tonumber(args[2]) or math.huge
  -- Defined only here, because wrk is slower once it has to keep the bodies.
  function response(status, headers, body)
    if status ~= 200 or body ~= page then wrong = wrong + 1 end
    left = left - 1
    -- wrk's main thread sleeps for the whole duration unless it is interrupted.
    if left == 0 then
      wrk.thread:stop()
      ffi.C.kill(ffi.C.getpid(), SIGINT)
    end
  end
end

function done(summary, latency)
  local errors = summary.errors
  local all_wrong = errors.status
  for _, thread in ipairs(threads) do all_wrong = all_wrong + thread:get("wrong") end
  print(string.format("requests=%d microseconds=%d bytes=%d wrong=%d lost=%d p99=%d", summary.requests,
                      summary.duration, summary.bytes, all_wrong,
                      errors.connect + errors.read + errors.write + errors.timeout, latency:percentile(99)))
end
