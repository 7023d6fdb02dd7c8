"""The programmable engine, as hardware described in Amaranth. Each unit has a file of its name.

     s_axi_control --> Control --> start
                                     |
    m_axi_gmem0 --> Reader --> Fetcher: hands the rows of the layer table to three queues
                                |                    |                      |
                                v                    v                      v
    m_axi_gmem1 --> Reader --> Loader    +------- Loader <-- Reader       Core: Walker
                                |        |                     ^                  | a tap's address, each cycle
              weights, scales,  |        +--> Tile (URAM) <----|------------------+
              activation tables |              |    ^          |
                                |      8 words v    |      m_axi_gmem2
                                |           Window  |          ^
                                v              v    |          |
                  16 x Lane: Products or Reducer    +------> Writer
                             -> sums -> Rescaler ---+ a word each cycle

The two loaders, the core and the writer work at the same time. Each counts the rows that it has finished, and a row
waits for the counts that the compiler has written into it. That is all that the units know of each other.
"""
