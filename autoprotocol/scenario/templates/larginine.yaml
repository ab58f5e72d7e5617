# L-arginine phantom at 9.4 T: amine concentration and exchange rate.
# A number is fixed and [low, high] is a range. Every key carries its unit.
# Values marked "assumed" are our own starting points, not measurements: put in yours.
#
# [1] Cohen et al., Magn Reson Med 2018;80:2449, as simulated in
#     github.com/momentum-laboratory/molecular-mrf.
scanner:
  b0_t: 9.4                        # or frequency_mhz, as the scanner shows it
tissue:
  water: {t1_s: [2.5, 3.3], t2_s: [0.6, 1.2]}   # [1]
  pools:
    amine:
      shift_ppm: 3.0               # [1]
      concentration_mm: [10, 120]  # [1]
      protons: 3                   # [1]
      k_hz: [100, 1400]            # [1]; from the pool to water
      t1_s: 2.8                    # [1]
      t2_s: [0.02, 0.06]           # [1] has 0.04; a range, because it is rarely known
field:                             # assumed: a well-shimmed phantom in a volume coil
  b0_shift_ppm: [-0.1, 0.1]
  b1_scale: [0.95, 1.05]
estimate: [amine.concentration_mm, amine.k_hz]   # every other range is a nuisance
noise: 0.003                       # assumed; sd over the signal of a fully relaxed 90 degree image
schedule:                          # a range is learned for each image; a number is held
  images: 30                       # the count, time and RF power of the schedule in [1]
  max_time_s: 120
  max_b1_rms_ut: 3.67
  b1_ut: [0, 6]
  tsat_s: [0.2, 6]
  offset_ppm: [-6, 6]
  flip_deg: [10, 90]
  trec_s: [0.5, 10]                # from the end of saturation to the start of the next
