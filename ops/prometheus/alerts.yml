# Each description is the operator's first step. Test with: promtool test rules alerts.test.yml
groups:
  - name: agypool
    rules:
      - alert: AgypoolDown
        expr: up{job="agypool"} == 0 or absent(up{job="agypool"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The pool cannot be scraped, so no other alert can fire.
          description: Run `agypool doctor`. If Redis is well, check that `serve` runs and takes the metrics token.

      - alert: AgypoolQuotaLow
        expr: agypool_quota_remaining_ratio > 0 < 0.1
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the {{ $labels.window }} quota for {{ $labels.group }} is left."
          description: Run `agypool quota` for the reset time, and `agypool pause ID` on batches that can wait.

      - alert: AgypoolQuotaOut
        # By the gate, which an API key has too. An average, since the gate opens now and then for one job to try.
        expr: avg_over_time(agypool_gate_closed{reason=~"quota|reserve"}[5m]) > 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Jobs for {{ $labels.group }} wait for quota.
          description: Run `agypool quota` for the reset time. No job is lost; they go on by themselves then.

      - alert: AgypoolSignedOut
        expr: max_over_time(agypool_gate_closed{reason="auth"}[2m]) == 1
        labels: {severity: critical}
        annotations:
          summary: agy is signed out ({{ $labels.sign_in }}).
          description: Sign agy in again on the workers' host, or renew its key or credentials. Jobs then go on.

      - alert: AgypoolAccountBlocked
        expr: agypool_gate_closed{reason="blocked"} == 1
        labels: {severity: critical}
        annotations:
          summary: Google has blocked the account ({{ $labels.sign_in }}).
          description: Read Google's message in `agypool status`. Run `agypool resume` only once Google lifts the block.

      - alert: AgypoolFailuresRising
        # By jobs and not attempts, so that a timeout that was resumed is no failure.
        expr: >
          sum by (job, instance) (increase(agypool_jobs_ended_total{state="failed"}[15m])) >= 5
          and
          sum by (job, instance) (increase(agypool_jobs_ended_total{state="failed"}[15m]))
            / sum by (job, instance) (increase(agypool_jobs_ended_total{state!="cancelled"}[15m])) > 0.1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the jobs of the last 15 minutes failed.
          description: Run `agypool status ID` on the batch for its causes. Mend the commonest, then `agypool retry ID`.

      - alert: AgypoolDenialsRising
        # Some denials are normal for read-only jobs, so compare with the hour before.
        expr: >
          increase(agypool_denials_total[15m]) >= 10
          unless
          rate(agypool_denials_total[15m]) <= 2 * rate(agypool_denials_total[1h] offset 15m)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: agy is refused {{ $labels.action }} over twice as often as in the hour before.
          description: Read `agypool logs ID` of a job with denials. Change its prompt, or grant one rule with `--allow`.

      - alert: AgypoolNoWorkers
        expr: agypool_workers == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running.
          description: Read the last worker's log for why it stopped, then start one with `agypool worker`.

      - alert: AgypoolOutage
        # The jobs are not held in the moments in which they try again.
        expr: max_over_time(agypool_jobs_held{cause="outage"}[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Every attempt meets a model error, and no job succeeds.
          description: Read the error in `agypool status`, and check the network and Google's status. The pool keeps trying.

      - alert: AgypoolWorkStopped
        expr: agypool_jobs_held{cause=~"budget|failures|payer|unattended|incomplete|cancel"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Work has stopped, and waits for you ({{ $labels.cause }}).
          description: Run `agypool status`. It names the batch or job, and the command that lets it go on.

      - alert: AgypoolHostAbsent
        expr: agypool_jobs_held{cause="absent_host"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Jobs wait for a host that has no worker.
          description: Start a worker on the host that `agypool status` names, or cancel the jobs.

      - alert: AgypoolLeftPaused
        expr: agypool_jobs_held{cause=~"paused|pool_paused"} > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Jobs have been paused for over an hour ({{ $labels.cause }}).
          description: Run `agypool resume`, or `agypool resume ID` for a batch, unless the pause is meant to last.

      - alert: AgypoolExportFailed
        expr: agypool_exports_failed > 0
        labels: {severity: warning}
        annotations:
          summary: The local pool could not write a batch's output.
          description: Read the cause in `agypool status`. Mend it, or write the batch elsewhere with `agypool export ID -o FILE`.

      - alert: AgypoolQueueNotMoving
        # Jobs that a gate or a pause holds are waiting, not queued. One that no worker can run backs off for ever.
        expr: >
          sum by (job, instance) (agypool_jobs{state="queued"} or agypool_jobs_held{cause=~"backoff|worker_lost|submitting|auth_check"}) > 0
          unless
          sum by (job, instance) (increase(agypool_attempts_total[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Jobs are queued, and no attempt has ended for over 30 minutes.
          description: Run `agypool status`. If long jobs fill every slot, raise `agypool limit`; if none runs, `agypool doctor`.

      - alert: AgypoolRedisNearFull
        expr: agypool_redis_memory_used_bytes / (agypool_redis_memory_limit_bytes > 0) > 0.8
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Redis uses {{ $value | humanizePercentage }} of its memory. When it is full, no job starts.
          description: Export finished batches and run `agypool prune`, or raise Redis's maxmemory.
