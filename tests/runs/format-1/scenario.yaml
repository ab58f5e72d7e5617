scanner: {b0_t: 3.0, target: pulseq}
tissue:
  water:
    t1_s: [0.8, 2.0]
    t2_s: [0.03, 0.15]
  pools:
    mt:
      lineshape: lorentzian
      shift_ppm: 0.0
      f: [0.02, 0.17]
      k_hz: [5.0, 100.0]
      t1_s: 1.0
      t2_s: [3e-05, 6e-05]
field: {b0_shift_ppm: 0, b1_scale: 1}
estimate: [mt.f, water.t1_s]
known:
  water.t2_s: {relative_error: 0.0, absolute_error: 0.0}
noise: 0.002
m0: known
schedule:
  images: 6
  max_time_s: 54.8
  max_b1_rms_ut: 0.85
  b1_ut: [0.0, 1.9]
  tsat_s: [0.2, 6.0]
  offset_ppm: [8.0, 50.0]
  flip_deg: 90.0
  trec_s: [0.5, 10.0]
saturation: {pulse: cw}
readout: {kind: single, delay_s: 0.008}
optimizer: {effort: 0.3}
