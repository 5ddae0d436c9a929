# Hospitals train on an NVIDIA GPU. Needs the NVIDIA Container Toolkit.
#   docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
x-cuda: &cuda
  image: rarefed:0.1.0-cuda

x-hospital: &hospital
  <<: *cuda
  environment: {RAREFED_DEVICE: cuda}
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

services:
  setup:
    <<: *cuda
    build:
      args: {TORCH_INDEX: ""}
  coordinator: *cuda
  operator: *cuda
  hospital-01: *hospital
  hospital-02: *hospital
  hospital-03: *hospital
  hospital-04: *hospital
  hospital-05: *hospital
  hospital-06: *hospital
  hospital-07: *hospital
  hospital-08: *hospital
  hospital-09: *hospital
  hospital-10: *hospital
