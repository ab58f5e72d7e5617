# Human brain at 3 T: the semisolid pool and water T1, with a T2 map and an M0 image at hand.
# A number is fixed and [low, high] is a range. Every key carries its unit.
# Values marked "assumed" are our own starting points, not measurements: put in yours.
# Saturation is a continuous wave, which most clinical RF amplifiers cannot play for seconds.
#
# [1] Kang et al., NMR Biomed 2022;35:e4662 (LOAS).
scanner:
  frequency_mhz: 127.73            # 3 T. A Siemens "3 T" is 123.25
tissue:
  water:
    t1_s: [0.2, 3.0]               # [1]
    t2_s: [0.03, 0.15]             # assumed
  pools:
    mt:
      lineshape: lorentzian        # a pool with a lineshape is semisolid
      shift_ppm: 0                 # [1]
      f: [0.02, 0.17]              # [1]; protons relative to water
      k_hz: [5, 100]               # [1]; from the pool to water
      t1_s: 1.0                    # [1]
      t2_s: [1e-6, 100e-6]         # [1]
field:                             # assumed
  b0_shift_ppm: [-0.3, 0.3]
  b1_scale: [0.85, 1.15]
estimate: [mt.f, mt.k_hz, mt.t2_s, water.t1_s]   # every other range is a nuisance
known:                             # give this to reconstruct, in seconds: --map water.t2_s=FILE
  water.t2_s: {relative_error: 0.05}
m0: known                          # give a fully relaxed 90 degree image: --m0 FILE
noise: 0.005                       # assumed; sd over the signal of that image
schedule:                          # a range is learned for each image; a number is held
  images: 10                       # the count, time, peak B1 and RF power of [1]
  max_time_s: 54.8
  max_b1_rms_ut: 0.85
  b1_ut: [0, 1.9]
  tsat_s: [0.2, 6]
  offset_ppm: [8, 50]              # clear of the solutes, which this model leaves out
  flip_deg: [10, 90]
  trec_s: [0.5, 10]                # from the end of saturation to the start of the next
