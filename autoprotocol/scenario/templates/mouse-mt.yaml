# Mouse brain at 9.4 T: semisolid fraction and exchange rate, with T1 and T2 maps at hand.
# A number is fixed and [low, high] is a range. Every key carries its unit.
# Values marked "assumed" are our own starting points, not measurements: put in yours.
#
# [1] Perlman et al., Magn Reson Med 2022;87:2792 (AutoCEST): its mouse schedule, as published in
#     github.com/momentum-laboratory/molecular-mrf.
# [2] The mouse example of that repository.
scanner:
  b0_t: 9.4                        # or frequency_mhz, as the scanner shows it
tissue:
  water: {t1_s: [1.3, 2.3], t2_s: [0.04, 0.11]}   # assumed
  pools:
    mt:
      lineshape: lorentzian        # a pool with a lineshape is semisolid
      shift_ppm: -2.5              # [2]
      f: [0.018, 0.27]             # assumed, around the 0.18 of [2]; protons relative to water
      k_hz: [5, 100]               # assumed, around the 30 of [2]; from the pool to water
      t1_s: 2.2                    # assumed
      t2_s: [30e-6, 70e-6]         # the images of [2] fit best at 40e-6 to 65e-6
field:                             # assumed
  b0_shift_ppm: [-0.2, 0.2]
  b1_scale: [0.95, 1.05]
estimate: [mt.f, mt.k_hz]          # every other range is a nuisance
known:                             # give these to reconstruct, in seconds: --map water.t1_s=FILE
  water.t1_s: {relative_error: 0.05}
  water.t2_s: {relative_error: 0.05}
noise: 0.002                       # assumed; sd over the signal of a fully relaxed 90 degree image
schedule:                          # a range is learned for each image; a number is held
  images: 10                       # the count, time, peak B1 and RF power of [1]
  max_time_s: 35.2
  max_b1_rms_ut: 1.29
  b1_ut: [0, 3]
  tsat_s: [0.2, 6]
  offset_ppm: [6, 75]              # clear of the solutes, which this model leaves out
  flip_deg: [10, 90]
  trec_s: [0.5, 10]                # from the end of saturation to the start of the next
