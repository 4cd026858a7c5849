"""Our Redis keys; chats.py has its own. The Lua scripts get the upper-case names as constants."""

FORMAT = "1"
"""The version of what is stored."""

FLEET = "agypool:fleet"  # hash: format, id, file store, limit, per_minute, reserve, turn
FULL = "agypool:full"  # set, briefly, each time that a claim is refused for want of memory
JOB = "agypool:job:"  # + id; hash: record, rev, state, and while they apply lease, gate, stop, lines, parked
JOBS = "agypool:jobs:"  # + state; job ids by creation time
RING = "agypool:ring:"  # + group:host; lanes that hold jobs, by priority and then by last turn
LEASES = "agypool:leases"  # job ids by the end of their lease
DUE = "agypool:due"  # job ids by when a back-off or deadline needs a look
LINE = "agypool:line:"  # + name; job ids in the order of their turns
FOLDERS = "agypool:folders"  # set: the lines of folders, whose names start with d-
FOREGROUND_LEASES = "agypool:attended"  # job and batch ids by the end of their foreground command's lease
CONVERSATIONS = "agypool:conversations"  # hash: conversation id -> the latest job to run in it
BATCH = "agypool:batch:"  # + id; hash: plan, counts, paused. With :lanes, a set; with :ended, a stream
BATCHES = "agypool:batches"  # batch ids by creation time
OPEN_BATCHES = "agypool:batches:open"  # set
BATCH_KEYS = "agypool:batches:keys"  # hash: key -> the latest batch submitted under it
EXPORTS = "agypool:batches:exports"  # hash: batch id -> where the local pool writes it when it ends
REUSE = "agypool:reuse"  # hash: content and options of an extraction -> the job that has, or is getting, its answer
FILES = "agypool:files"  # hash: sha256 -> jobs that use the file
FILES_PINNED = "agypool:files:pinned"  # sha256 by until when a file that no job uses yet must stay
FILES_GOING = "agypool:files:going"  # sha256 by until when a file is being deleted
ERASE = "agypool:erase:"  # + host; set of conversations that the host should delete
GATES = "agypool:gates"  # hash: sign-in|group|field
GAUGES = "agypool:gauges"  # hash: sign-in -> Gauge
ERRAND = "agypool:errand:"  # + name; set while one worker does what only one should
WORKERS = "agypool:workers"  # hash: name -> WorkerInfo
WORKERS_ALIVE = "agypool:workers:alive"  # names by the end of their lease
HOSTS = "agypool:hosts"  # host ids by when a worker was last seen there
COUNTERS = "agypool:counters"  # hash: name|label|label
SUCCESSES = "agypool:successes"  # hash: model -> jobs that it finished
EVENTS = "agypool:events:"  # + id; stream of live events, under the ids attempt-number; it expires
HISTORY = "agypool:history"  # list of Samples
CHANGED = "agypool:changed"  # channel: ids of a job and its batch
SET_ASIDE = "agypool:set-aside"  # list: what stood in a lane and was no job of ours
WAKE = "agypool:wake"  # channel: a claim may now succeed
