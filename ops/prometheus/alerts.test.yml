# promtool test rules alerts.test.yml
# In each test the pool `bad` must alert, and the others must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a pool that stays away is down, and a restart is not
    interval: 1m
    input_series:
      - series: up{job="agypool", instance="bad"}
        values: 1 0x9
      - series: up{job="agypool", instance="restarted"}
        values: 1 1 1 1 0 0 1x4
    alert_rule_test:
      - {alertname: AgypoolDown, eval_time: 2m, exp_alerts: []}
      - alertname: AgypoolDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, job: agypool}
            exp_annotations:
              summary: The pool cannot be scraped, so no other alert can fire.
              description: Run `agypool doctor`. If Redis is well, check that `serve` runs and takes the metrics token.

  - name: quota is low under a tenth, until it is out
    interval: 1m
    input_series:
      - series: agypool_quota_remaining_ratio{instance="bad", group="gemini", window="5h"}
        values: 0.5 0.05x9
      - series: agypool_quota_remaining_ratio{instance="plenty", group="gemini", window="5h"}
        values: 0.5x10
      - series: agypool_quota_remaining_ratio{instance="out", group="gemini", window="5h"}
        values: 0x10
    alert_rule_test:
      - {alertname: AgypoolQuotaLow, eval_time: 3m, exp_alerts: []}
      - alertname: AgypoolQuotaLow
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: info, instance: bad, group: gemini, window: 5h}
            exp_annotations:
              summary: 5% of the 5h quota for gemini is left.
              description: Run `agypool quota` for the reset time, and `agypool pause ID` on batches that can wait.

  - name: quota stays out while one job tries the gate
    interval: 1m
    input_series:
      - series: agypool_gate_closed{instance="bad", sign_in="api-key", group="gemini", reason="quota"}
        values: 0x4 1x6 0 1x3
      - series: agypool_gate_closed{instance="brief", sign_in="api-key", group="gemini", reason="quota"}
        values: 0x10 1 0x4
    alert_rule_test:
      - {alertname: AgypoolQuotaOut, eval_time: 5m, exp_alerts: []}
      - alertname: AgypoolQuotaOut
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, sign_in: api-key, group: gemini, reason: quota}
            exp_annotations:
              summary: Jobs for gemini wait for quota.
              description: Run `agypool quota` for the reset time. No job is lost; they go on by themselves then.

  - name: only a confirmed sign-out alerts
    interval: 1m
    input_series:
      - series: agypool_gate_closed{instance="bad", sign_in="api-key", group="all", reason="auth"}
        values: 0 0 1 1 1
      - series: agypool_gate_closed{instance="checking", sign_in="api-key", group="all", reason="auth_check"}
        values: 1x4
    alert_rule_test:
      - {alertname: AgypoolSignedOut, eval_time: 1m, exp_alerts: []}
      - alertname: AgypoolSignedOut
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, sign_in: api-key, group: all, reason: auth}
            exp_annotations:
              summary: agy is signed out (api-key).
              description: Sign agy in again on the workers' host, or renew its key or credentials. Jobs then go on.

  - name: a block alerts at once
    interval: 1m
    input_series:
      - series: agypool_gate_closed{instance="bad", sign_in="api-key", group="all", reason="blocked"}
        values: 0 0 1
      - series: agypool_gate_closed{instance="open", sign_in="api-key", group="all", reason="blocked"}
        values: 0 0 0
    alert_rule_test:
      - {alertname: AgypoolAccountBlocked, eval_time: 1m, exp_alerts: []}
      - alertname: AgypoolAccountBlocked
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, sign_in: api-key, group: all, reason: blocked}
            exp_annotations:
              summary: Google has blocked the account (api-key).
              description: Read Google's message in `agypool status`. Run `agypool resume` only once Google lifts the block.

  - name: failures count by their share, and a few are not enough
    interval: 1m
    input_series:
      - series: agypool_jobs_ended_total{instance="bad", state="failed"}
        values: 0+2x20
      - series: agypool_jobs_ended_total{instance="bad", state="succeeded"}
        values: 0+8x20
      - series: agypool_jobs_ended_total{instance="bad", state="cancelled"}
        values: 0+500x20
      - series: agypool_jobs_ended_total{instance="busy", state="failed"}
        values: 0+2x20
      - series: agypool_jobs_ended_total{instance="busy", state="succeeded"}
        values: 0+100x20
      - series: agypool_jobs_ended_total{instance="few", state="failed"}
        values: 0x9 2x10
    alert_rule_test:
      - {alertname: AgypoolFailuresRising, eval_time: 1m, exp_alerts: []}
      - alertname: AgypoolFailuresRising
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: Over a tenth of the jobs of the last 15 minutes failed.
              description: Run `agypool status ID` on the batch for its causes. Mend the commonest, then `agypool retry ID`.

  - name: denials alert when they rise, not when they are steady
    interval: 1m
    input_series:
      - series: agypool_denials_total{instance="bad", action="command"}
        values: 0+1x80 85+5x20
      - series: agypool_denials_total{instance="steady", action="command"}
        values: 0+5x101
      - series: agypool_denials_total{instance="few", action="command"}
        values: 0x90 3x10
    alert_rule_test:
      - {alertname: AgypoolDenialsRising, eval_time: 80m, exp_alerts: []}
      - alertname: AgypoolDenialsRising
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, action: command}
            exp_annotations:
              summary: agy is refused command over twice as often as in the hour before.
              description: Read `agypool logs ID` of a job with denials. Change its prompt, or grant one rule with `--allow`.

  - name: no worker for two minutes alerts, and a restart does not
    interval: 1m
    input_series:
      - series: agypool_workers{instance="bad"}
        values: 1 0x9
      - series: agypool_workers{instance="restarted"}
        values: 1 1 1 1 0 0 1x4
    alert_rule_test:
      - {alertname: AgypoolNoWorkers, eval_time: 2m, exp_alerts: []}
      - alertname: AgypoolNoWorkers
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: No worker is running.
              description: Read the last worker's log for why it stopped, then start one with `agypool worker`.

  - name: a queue that stands still alerts, unless its jobs are held
    interval: 1m
    input_series:
      - series: agypool_jobs{instance="bad", state="queued"}
        values: 9x40
      - series: agypool_attempts_total{instance="bad"}
        values: 7x40
      - series: agypool_jobs{instance="moving", state="queued"}
        values: 9x40
      - series: agypool_attempts_total{instance="moving"}
        values: 0+1x40
      - series: agypool_jobs{instance="held", state="queued"}
        values: 0x40
      - series: agypool_jobs{instance="held", state="waiting"}
        values: 9x40
      - series: agypool_attempts_total{instance="held"}
        values: 7x40
    alert_rule_test:
      - {alertname: AgypoolQueueNotMoving, eval_time: 25m, exp_alerts: []}
      - alertname: AgypoolQueueNotMoving
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: Jobs are queued, and no attempt has ended for over 30 minutes.
              description: Run `agypool status`. If long jobs fill every slot, raise `agypool limit`; if none runs, `agypool doctor`.

  - name: Redis is near full by its limit, if it tells one
    interval: 1m
    input_series:
      - series: agypool_redis_memory_used_bytes{instance="bad"}
        values: 50 90x9
      - series: agypool_redis_memory_limit_bytes{instance="bad"}
        values: 100x10
      - series: agypool_redis_memory_used_bytes{instance="roomy"}
        values: 50x10
      - series: agypool_redis_memory_limit_bytes{instance="roomy"}
        values: 100x10
      - series: agypool_redis_memory_used_bytes{instance="unknown"}
        values: 90x10
      - series: agypool_redis_memory_limit_bytes{instance="unknown"}
        values: 0x10
    alert_rule_test:
      - {alertname: AgypoolRedisNearFull, eval_time: 1m, exp_alerts: []}
      - alertname: AgypoolRedisNearFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: Redis uses 90% of its memory. When it is full, no job starts.
              description: Export finished batches and run `agypool prune`, or raise Redis's maxmemory.

  - name: an outage alerts while jobs try again, and a short one does not
    interval: 1m
    input_series:
      - series: agypool_jobs_held{instance="bad", cause="outage"}
        values: 0 9 9 0 9 9 0 9 9
      - series: agypool_jobs_held{instance="brief", cause="outage"}
        values: 0 9 9 0x7
    alert_rule_test:
      - {alertname: AgypoolOutage, eval_time: 2m, exp_alerts: []}
      - alertname: AgypoolOutage
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, cause: outage}
            exp_annotations:
              summary: Every attempt meets a model error, and no job succeeds.
              description: Read the error in `agypool status`, and check the network and Google's status. The pool keeps trying.

  - name: a batch that paused itself alerts, and one that waits for quota does not
    interval: 1m
    input_series:
      - series: agypool_jobs_held{instance="bad", cause="budget"}
        values: 0 9x4
      - series: agypool_jobs_held{instance="gated", cause="quota"}
        values: 9x9
    alert_rule_test:
      - {alertname: AgypoolWorkStopped, eval_time: 2m, exp_alerts: []}
      - alertname: AgypoolWorkStopped
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, cause: budget}
            exp_annotations:
              summary: Work has stopped, and waits for you (budget).
              description: Run `agypool status`. It names the batch or job, and the command that lets it go on.

  - name: an absent host alerts, and one that restarts does not
    interval: 1m
    input_series:
      - series: agypool_jobs_held{instance="bad", cause="absent_host"}
        values: 0 9x7
      - series: agypool_jobs_held{instance="brief", cause="absent_host"}
        values: 0 9 9 0x7
    alert_rule_test:
      - {alertname: AgypoolHostAbsent, eval_time: 2m, exp_alerts: []}
      - alertname: AgypoolHostAbsent
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, cause: absent_host}
            exp_annotations:
              summary: Jobs wait for a host that has no worker.
              description: Start a worker on the host that `agypool status` names, or cancel the jobs.

  - name: a pause alerts only when it lasts
    interval: 1m
    input_series:
      - series: agypool_jobs_held{instance="bad", cause="paused"}
        values: 0 9x62
      - series: agypool_jobs_held{instance="brief", cause="paused"}
        values: 0 9 9 0x62
    alert_rule_test:
      - {alertname: AgypoolLeftPaused, eval_time: 2m, exp_alerts: []}
      - alertname: AgypoolLeftPaused
        eval_time: 62m
        exp_alerts:
          - exp_labels: {severity: info, instance: bad, cause: paused}
            exp_annotations:
              summary: Jobs have been paused for over an hour (paused).
              description: Run `agypool resume`, or `agypool resume ID` for a batch, unless the pause is meant to last.

  - name: a failed export alerts at once
    interval: 1m
    input_series:
      - series: agypool_exports_failed{instance="bad"}
        values: 0 0 1
      - series: agypool_exports_failed{instance="written"}
        values: 0 0 0
    alert_rule_test:
      - {alertname: AgypoolExportFailed, eval_time: 1m, exp_alerts: []}
      - alertname: AgypoolExportFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: The local pool could not write a batch's output.
              description: Read the cause in `agypool status`. Mend it, or write the batch elsewhere with `agypool export ID -o FILE`.

  - name: a pool that is no target any more is down
    interval: 1m
    input_series:
      - series: up{job="other", instance="node"}
        values: 1x9
    alert_rule_test:
      - alertname: AgypoolDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: agypool}
            exp_annotations:
              summary: The pool cannot be scraped, so no other alert can fire.
              description: Run `agypool doctor`. If Redis is well, check that `serve` runs and takes the metrics token.

  - name: jobs that back off for ever without an attempt alert
    interval: 1m
    input_series:
      - series: agypool_jobs_held{instance="bad", cause="backoff"}
        values: 9x40
      - series: agypool_jobs{instance="bad", state="queued"}
        values: 0x40
      - series: agypool_attempts_total{instance="bad"}
        values: 7x40
    alert_rule_test:
      - alertname: AgypoolQueueNotMoving
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: Jobs are queued, and no attempt has ended for over 30 minutes.
              description: Run `agypool status`. If long jobs fill every slot, raise `agypool limit`; if none runs, `agypool doctor`.
