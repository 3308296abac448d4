# SANDFLEET_API_KEY=... docker compose up
services:
  sandfleet:
    build: .
    image: sandfleet:0.1.0
    # The worker makes namespaces, cgroups and disks, so the container is no boundary. The sandboxes have no privilege.
    privileged: true
    environment:
      - SANDFLEET_API_KEY
    ports:
      - 127.0.0.1:7411:7411
    volumes:
      - data:/var/lib/sandfleet
      - ./deploy/linux/sandfleet.toml:/etc/sandfleet/sandfleet.toml:ro
    # Time for runs to finish, and then for the worker to save the sandboxes' files.
    stop_grace_period: 180s
    restart: unless-stopped

volumes:
  data:
