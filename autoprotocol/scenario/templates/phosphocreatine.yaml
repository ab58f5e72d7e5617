# Phosphocreatine phantom at 9.4 T: concentration and exchange rate.
# A number is fixed and [low, high] is a range. Every key carries its unit.
# Values marked "assumed" are our own starting points, not measurements: put in yours.
#
# [1] Perlman et al., Magn Reson Med 2022;87:2792 (AutoCEST): its phosphocreatine schedule, as
#     published in github.com/momentum-laboratory/molecular-mrf.
# [2] The aqueous phantom simulated in that repository.
scanner:
  b0_t: 9.4                        # or frequency_mhz, as the scanner shows it
tissue:
  water: {t1_s: [2.5, 3.3], t2_s: [0.6, 1.2]}   # [2]
  pools:
    pcr:
      shift_ppm: 2.6               # [1]
      concentration_mm: [5, 85]    # assumed
      protons: 1                   # of the line at 2.6 ppm
      k_hz: [50, 200]              # assumed; from the pool to water
      t1_s: 2.8                    # [2]
      t2_s: [0.02, 0.06]           # [2] has 0.04; a range, because it is rarely known
field:                             # assumed: a well-shimmed phantom in a volume coil
  b0_shift_ppm: [-0.05, 0.05]
  b1_scale: [0.95, 1.05]
estimate: [pcr.concentration_mm, pcr.k_hz]   # every other range is a nuisance
noise: 0.002                       # assumed; sd over the signal of a fully relaxed 90 degree image
schedule:                          # a range is learned for each image; a number is held
  images: 10                       # the count, time, peak B1 and RF power of [1]
  max_time_s: 71.2
  max_b1_rms_ut: 0.69
  b1_ut: [0, 1.5]
  tsat_s: [0.2, 10]
  offset_ppm: [-6, 6]
  flip_deg: [10, 90]
  trec_s: [0.5, 10]                # from the end of saturation to the start of the next
