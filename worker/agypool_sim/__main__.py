from agypool_sim.main import main

main()
