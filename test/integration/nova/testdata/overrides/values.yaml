conf:
  nova:
    compute:
      # A host's empty set has to beat this.
      cpu_shared_set: 0-1
