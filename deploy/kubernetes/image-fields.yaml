# With this, an overlay's `images` also changes SANDFLEET_GUEST_IMAGE.
images:
  - kind: StatefulSet
    path: spec/template/spec/containers[]/env[]/value
