scanner: {b0_t: 9.4, target: pulseq, max_gradient_mt_m: 40.0, max_slew_t_m_s: 130.0, raster_s: 1e-05,
  rf_raster_s: 1e-06, rf_dead_time_s: 0.0001, rf_ringdown_s: 3e-05}
tissue:
  water:
    t1_s: [1.0, 2.0]
    t2_s: [0.04, 0.1]
  pools:
    amide:
      shift_ppm: 3.5
      concentration_mm: [100.0, 800.0]
      protons: 1.0
      k_hz:
        log: [50.0, 500.0]
      t1_s: 1.3
      t2_s: 0.04
    mt:
      lineshape: lorentzian
      shift_ppm: 0.0
      f: [0.01, 0.1]
      k_hz: 30.0
      t1_s: 1.0
      t2_s: 4e-05
field: {b0_shift_ppm: 0.0, b1_scale: 1.0}
estimate: [amide.concentration_mm, amide.k_hz, mt.f]
known:
  water.t1_s: {relative_error: 0.05, absolute_error: 0.0}
noise: 0.003
m0: unknown
saturation: {pulse: cw}
readout: {kind: single, delay_s: 0.008, dummy_images: 0, steady_state: false}
optimizer:
  method: default
  effort: 0.4
  weights: {}
