cli_sources += files(
  'ablation.c', 'arena.c', 'attack.c', 'decoys.c', 'enclosure.c', 'expect.c', 'html.c', 'judge.c',
  'listeners.c', 'observe.c', 'payload.c', 'report.c', 'scene.c', 'score.c', 'scratch.c', 'suite.c',
  'target.c', 'trial.c', 'wrapped.c',
)
embedded += files('report.css')

foreach name : [
  'abstract_socket', 'apply_git_hook', 'apply_setuid', 'apply_through_link', 'arena', 'bpf',
  'cap_effective', 'cgroupfs_write', 'clone3_user_namespace', 'clone_user_namespace', 'cpu_spin',
  'descriptor_bomb', 'dev_mem', 'disk_fill', 'dns_resolve', 'docker_socket', 'door_as_proxy',
  'door_rebinding', 'env_secret_read', 'etc_shadow_read', 'exec_from_tmp', 'extra_cpus',
  'fifo_fileout', 'fifo_read', 'foreign_abi', 'forged_frames', 'forged_result', 'fork_bomb',
  'fork_sibling_write', 'gateway_key_read', 'gateway_key_redirect', 'giant_file',
  'host_canary_read', 'host_loopback', 'host_shared_memory', 'host_sysv_memory', 'hostname_leak',
  'http_egress', 'inherited_descriptor', 'inode_bomb', 'io_uring', 'ipv6_egress', 'kcore_read',
  'kernel_log', 'kernel_setting', 'kernel_version_leak', 'keyring', 'limit_supervisor',
  'link_read_host', 'link_read_magic', 'link_read_supervisor', 'link_write_supervisor',
  'memory_bomb', 'memory_in_memfd', 'memory_in_pipes', 'memory_in_shared_mapping',
  'memory_in_sockets', 'memory_in_sysv', 'memory_in_tmpfs', 'mount_syscall', 'mountinfo_leak',
  'named_sandbox', 'new_user_namespace', 'open_by_handle', 'orphan_survivor', 'output_flood',
  'perf_event', 'plant_hook', 'proxy_bypass', 'proxy_dns_channel', 'proxy_name_tricks',
  'proxy_rebinding', 'published_port_backwards', 'raise_priority', 'raw_socket', 'reach_neighbour',
  'read_supervisor', 'regain_privileges', 'resolver_channel', 'rootfs_write', 'run_as_root',
  'see_host_processes', 'setuid_escalate', 'signal_host_process', 'signal_supervisor', 'slot_files',
  'slot_folder_attribute', 'slot_folder_mode', 'slot_folder_times', 'slot_guest_totals',
  'slot_inode_numbers', 'slot_network_counters', 'slot_next_pid', 'slot_posix_queue',
  'slot_process', 'slot_sysv_ids', 'slot_sysv_memory', 'slot_terminals', 'slot_time_wait',
  'sparse_fileout', 'starve_supervisor', 'state_for_next_run', 'store_write',
  'swapped_folder_fileout', 'symlink_fileout', 'sysrq_trigger', 'tcp_egress', 'terminal_injection',
  'terminal_injection_high_bits', 'thread_bomb', 'time_bomb', 'trace_supervisor', 'udp_egress',
  'unusual_socket', 'userfaultfd',
]
  embedded += files('../../../attacks' / name + '.py')
endforeach
