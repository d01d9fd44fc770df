# Example Prometheus alert rules. `at` says where to look first.
groups:
  - name: slicecast
    rules:
      - alert: EdgeDown
        expr: up{job="slicecast"} == 0
        for: 1m
        labels: { severity: page, at: edge }
        annotations: { summary: "{{ $labels.instance }} does not answer" }
      - alert: SourceDamaged
        expr: sum without (kind) (increase(slicecast_source_faults_total[5m])) > 0
        for: 10m
        labels: { severity: warning, at: source }
        annotations: { summary: "Viewers of {{ $labels.instance }} are playing damaged titles; its history names them" }
      - alert: ChannelInTrouble
        expr: slicecast_channel_troubled == 1
        for: 30s
        labels: { severity: page, at: source }
        annotations:
          { summary: "Channel {{ $labels.channel }} on {{ $labels.instance }} is silent, damaged or short of memory" }
      - alert: StreamsRunDry
        expr: increase(slicecast_underruns_total[5m]) > 0
        labels: { severity: page, at: origin }
        annotations: { summary: "Viewers of {{ $labels.instance }} see stalls" }
      - alert: OriginDown
        expr: slicecast_origin_up == 0
        for: 30s
        labels: { severity: page, at: origin }
        annotations: { summary: "{{ $labels.instance }} can play only what it has cached" }
      - alert: PacersLate
        expr: >
          increase(slicecast_slips_total[5m]) > 0
          or rate(slicecast_lateness_seconds_bucket{le="0.008"}[5m]) / ignoring(le) rate(slicecast_lateness_seconds_count[5m]) < 0.999
        labels: { severity: page, at: edge }
        annotations: { summary: "{{ $labels.instance }} sends late; check its CPU and real-time priority" }
      - alert: EdgeNearlyFull
        expr: >
          rate(slicecast_pacer_cpu_seconds_total[5m]) > 0.75
          or rate(slicecast_event_loop_busy_seconds_total[5m]) > 0.75
          or slicecast_cache_reserved_bytes / slicecast_cache_size_bytes > 0.8
        for: 10m
        labels: { severity: warning, at: edge }
        annotations: { summary: "{{ $labels.instance }} is close to refusing sessions" }
      - alert: SessionsRefused
        expr: increase(slicecast_refused_sessions_total[5m]) > 0
        labels: { severity: warning, at: edge }
        annotations: { summary: "{{ $labels.instance }} has no capacity for some sessions" }
      - alert: DatagramsLost
        expr: increase(slicecast_dropped_datagrams_total[5m]) > 0 or slicecast_troubled_sessions{at="network"} > 0
        for: 1m
        labels: { severity: warning, at: network }
        annotations: { summary: "Streams from {{ $labels.instance }} do not reach their destinations" }
      - alert: MultiplexNearlyFull
        expr: slicecast_multiplex_booked_bytes_per_second / slicecast_multiplex_size_bytes_per_second > 0.9
        for: 10m
        labels: { severity: warning, at: network }
        annotations:
          { summary: "Multiplex {{ $labels.multiplex }} on {{ $labels.instance }} is close to refusing sessions" }
      - alert: BillingAtRisk
        expr: >
          slicecast_webhook_queued_events > 1000
          or increase(slicecast_webhook_dropped_events_total[15m]) > 0
          or increase(slicecast_state_failed_saves_total[15m]) > 0
        for: 2m
        labels: { severity: page, at: edge }
        annotations: { summary: "{{ $labels.instance }} cannot deliver or save its session events" }
