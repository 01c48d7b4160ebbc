# Values for the Nova chart. As a policy they ask for classes and nothing else.
pod:
  priorityClassName:
    nova_compute: compute-critical
    nova_api_osapi: platform
    db_sync: platform
  runtimeClassName:
    nova_api_osapi: kata-clh
    nova_compute: null
