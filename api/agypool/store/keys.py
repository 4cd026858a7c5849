"""Every Redis key of ours. The Lua scripts get the upper-case names as constants.

A stored name never changes without a migration, so some constants have a plainer name than their value.
"""

FLEET = "agypool:fleet"  # hash: format, id, file store, limits, reserve, payer
FULL = "agypool:full"  # exists briefly after a claim was refused for want of memory
JOB = "agypool:job:"  # + id; hash: record, rev, state, and while they apply lease, gate, stop, parked, JOB_LOCKS
JOBS = "agypool:jobs:"  # + state; job ids by creation time
READY_QUEUES = "agypool:ring:"  # + group:host; the queues that hold jobs, by priority and then by their last claim
LEASES = "agypool:leases"  # job ids by the end of their lease
DUE = "agypool:due"  # job ids by the time of their next check: a back-off, a deadline or a missing host
LOCK_QUEUE = "agypool:line:"  # + a conversation's or folder's lock; list of job ids, and the first one has the lock
FOLDER_LOCKS = "agypool:folders"  # set: the locks of folders, whose names start with d-
FOREGROUND_LEASES = "agypool:attended"  # job and batch ids by the end of their foreground command's lease
HELD = "agypool:held"  # hash: job or batch id -> the payer that it waits for
ABANDONED = "agypool:abandoned:"  # + id; marks work that a cancelled MCP call stopped; it expires
CONVERSATIONS = "agypool:conversations"  # hash: conversation id -> the latest job to run in it
CHATS = "agypool:chat:answered:"  # + hash of messages: the conversations that have them; + a keyed turn: a mark
BATCH = "agypool:batch:"  # + id; hash: header, counts, paused, draft. With :ended, a stream of job ids
BATCHES = "agypool:batches:created"  # batch ids by creation time
OPEN_BATCHES = "agypool:batches:open"  # set
DRAFTS = "agypool:batches:drafts"  # batches that are being stored or erased, by the end of that process's lease
UNASSESSED_BATCHES = "agypool:batches:unassessed"  # batch ids by since when some rows have waited to be assessed
BATCH_KEYS = "agypool:batches:keys"  # hash: key -> the latest batch submitted under it
EXPORTS = "agypool:batches:exports"  # hash, of format 1 only: batch id -> its output. Entries move to BATCH_EXPORTS
EXPORT_OWNERS = "agypool:exports:owners"  # hash: path -> the batch that the output follows
EXPORTS_DUE = "agypool:exports:due"  # hash: path -> how often it has become out of date since it was written
ROW = "agypool:row:"  # + batch:number; hash: jobs, status, and where they apply the others that rows.lua reads
ROWS = "agypool:rows:"  # + batch:status, batch:code, batch:tag or, with `each`, batch:all; row numbers in order
ROW_KEYS = "agypool:rows-by-key"  # hash: hash of a row's key -> the latest job that has it
INPUT_ROWS = "agypool:input:"  # + a row's input key; the batch:number of each row of that input, by when it ended
DECISIONS = "agypool:decisions:"  # + a row's input key; hash: decision|record and revision|record
OUTBOX = "agypool:outbox"  # stream: id, state and code of each job and batch that ended
REUSE = "agypool:reuse"  # hash: reuse key -> the job that has, or is getting, that answer
FILES = "agypool:files"  # hash: sha256 -> how many jobs use the file
FILES_PINNED = "agypool:files:pinned"  # sha256 by until when a file that no job uses yet must stay
FILES_DELETING = "agypool:files:going"  # sha256 by until when a file is being deleted
ERASE = "agypool:erase:"  # + host; set of conversations that the host should delete
GATES = "agypool:gates"  # hash: sign-in|group|field
QUOTA_READINGS = "agypool:gauges"  # hash: sign-in -> QuotaReading
SERVICE_LOCK = "agypool:errand:"  # + name; the worker that does a task which only one may do
WORKERS = "agypool:workers"  # hash: name -> WorkerInfo
WORKER_LEASES = "agypool:workers:leases"  # worker names by the end of their lease
HOSTS = "agypool:hosts"  # host ids by when a worker was last seen there
COUNTERS = "agypool:counters"  # hash: name|label|label
SUCCESSES = "agypool:successes"  # hash: model -> how many jobs it finished
EVENTS = "agypool:events:"  # + id; stream of live events, under the ids attempt-number; it expires
HISTORY = "agypool:history"  # list of Samples
SET_ASIDE = "agypool:set-aside"  # list: what stood in a queue and was no job of ours
CHANGED = "agypool:changed"  # channel: the ids of a job that changed and of its batch
WAKE = "agypool:wake"  # channel: a claim may now succeed

BATCH_QUEUES = ":lanes"  # after a batch's key; set of its queues
BATCH_FILES = ":files"  # after a batch's key; set of the stored files that it uses until its jobs do
SPOT_CHECKS = ":spot-checks"  # after a batch's key; hash: row number -> the fields that were wrong
BATCH_EXPORTS = ":exports"  # after a batch's key; hash: path -> ScheduledExport
EXPORT_STATE = "export_state|"  # + path; field of a batch: how it stood when that output last became due
EXPORT_NOTES = "export_notes|"  # + path; field of a batch: which files were set aside for that output
EXPORT_ERROR = "export_error|"  # + path; field of a batch: why that output could not be written
JOB_LOCKS, JOB_IN_FOLDER_QUEUE = "lines", "in_line"  # fields of a job
GATE_TRIAL_JOB, GATE_CLOSURES = "scout", "strikes"  # fields of a gate
FLEET_CLAIMS = "turn"  # field of the fleet that counts claims
